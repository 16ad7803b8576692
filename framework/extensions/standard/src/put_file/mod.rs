//! PutFile: writes FlowFiles to files that are whole and durable before the FlowFiles move on.

mod batch;
mod directories;
mod settings;
mod staged;

use std::error::Error;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::{
    Activation, FlowFile, LogLevel, ProcessContext, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, RelationshipDescriptor, Transit,
};
use stoplog_kit::{Escaped, SUCCESS, uuid};
use stoplog_storage::Disk;

use self::batch::{Batch, Delivery};
use self::directories::Directories;
use self::settings::{PROPERTIES, Settings};
use crate::files::text as file_text;

const FAILURE: &str = "failure";
const REASON_ATTRIBUTE: &str = "putfile.failure.reason";

/// Each file of a batch stays open until it is synced. Larger batches gain little.
const BATCH_FILES: usize = 64;
/// A batch takes no more once it has this much, since none of its files appears before the last.
const BATCH_BYTES: u64 = 16 << 20;
const TAKEN_AT_ONCE: usize = 4;

/// Why one FlowFile goes to failure.
type Reason = Box<dyn Error>;

pub(crate) fn descriptor(disk: Disk) -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.PutFile",
        description: "Writes each FlowFile's content to the file that its 'filename' names.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| {
            vec![
                RelationshipDescriptor::new(SUCCESS, "FlowFiles whose file is safely on disk."),
                RelationshipDescriptor::new(FAILURE, "FlowFiles that could not be written."),
            ]
        },
        activation: Activation::Input,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |context| Ok(Box::new(PutFile::start(context, disk.clone())?))),
    }
}

struct PutFile {
    context: Arc<dyn ProcessContext>,
    disk: Disk,
    settings: Settings,
    directories: Mutex<Directories>,
    /// Held from counting a directory's files to adding to them.
    counting: Mutex<()>,
}

impl PutFile {
    fn start(context: Arc<dyn ProcessContext>, disk: Disk) -> Result<Self, ProcessError> {
        let settings = Settings::read(&*context)?;
        let directories = Mutex::new(Directories::new(disk.clone(), settings.create_directories));
        Ok(Self { context, disk, settings, directories, counting: Mutex::new(()) })
    }

    fn fail(
        &self,
        session: &mut dyn ProcessSession,
        mut flowfile: FlowFile,
        reason: &Reason,
    ) -> Result<(), ProcessError> {
        let reason = Escaped(reason).to_string();
        let uuid = uuid(&flowfile);
        self.context.log(LogLevel::Error, &format_args!("FlowFile {uuid} failed: {reason}"));
        match session.put_attribute(&mut flowfile, REASON_ATTRIBUTE, &reason) {
            Ok(()) | Err(ProcessError::TooLarge(_)) => {}
            Err(cause) => return Err(cause),
        }
        session.penalize(&mut flowfile);
        session.transfer(flowfile, FAILURE)
    }
}

fn succeed(
    session: &mut dyn ProcessSession,
    mut flowfile: FlowFile,
    delivery: &Delivery<'_>,
) -> Result<(), ProcessError> {
    if flowfile.attribute(REASON_ATTRIBUTE).is_some() {
        session.change_attributes(&mut flowfile, &[(REASON_ATTRIBUTE, None)])?;
    }
    if !delivery.is_ignored {
        let uri = file_text::uri(&file_text::absolute(&delivery.target.path));
        session.report(&flowfile, Transit::Send, &uri);
    }
    session.transfer(flowfile, SUCCESS)
}

impl Processor for PutFile {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let _counting = self.settings.most_files.map(|_| self.counting.lock());
        let (mut batch, mut files, mut bytes) = (Batch::new(self), 0, 0);
        while files == 0 || files < BATCH_FILES && bytes < BATCH_BYTES && !session.is_full() {
            let taken = session.get_batch(TAKEN_AT_ONCE.min(BATCH_FILES - files))?;
            if taken.is_empty() {
                break;
            }
            for flowfile in taken {
                (files, bytes) = (files + 1, bytes + flowfile.size());
                batch.stage(session, flowfile)?;
            }
        }
        batch.publish().into_iter().try_for_each(|(flowfile, outcome)| match outcome {
            Ok(delivery) => succeed(session, flowfile, &delivery),
            Err(reason) => self.fail(session, flowfile, &reason),
        })
    }
}
