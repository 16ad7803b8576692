//! A temporary directory to run the program in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use stoplog_scenarios::Process;
use tempfile::TempDir;

/// The working directory of the commands, so the node's data is in its `data`.
pub(crate) struct Place(TempDir);

impl Place {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// For servers that run as another user.
    pub(crate) fn open_to_all() -> Self {
        let this = Self::new();
        fs::set_permissions(&this.0, fs::Permissions::from_mode(0o755)).unwrap();
        this
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and the directories above it.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// `stoplog` with these arguments, which are separated by spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stoplog"));
        command.current_dir(&self.0).args(arguments.split_whitespace());
        if arguments.split(' ').next() == Some("run") && !arguments.contains("nifi.web.http.port") {
            command.args(["--set", "nifi.web.http.port=0"]);
        }
        command
    }

    pub(crate) fn start(&self, arguments: &str) -> Process {
        Process::start(&mut self.command(arguments))
    }

    /// Runs a command to its end, checks its exit code and returns its standard output and error.
    #[track_caller]
    pub(crate) fn output(&self, arguments: &str, code: i32) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}: {texts:?}");
        texts
    }

    /// Runs a command to its end, checks its exit code and returns its standard error.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str, code: i32) -> String {
        let mut process = self.start(arguments);
        assert_eq!(process.wait().code(), Some(code), "{}", process.log());
        process.log()
    }
}
