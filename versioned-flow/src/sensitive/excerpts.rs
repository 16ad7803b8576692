//! What a message may show of a file. It goes by the text, as the file may not even be YAML.

use stoplog_api::ExtensionRegistry;

/// After any of these, a line may hold a secret.
const WORDS: [&str; 5] = ["passw", "passphrase", "secret", "token", "enc{"];
/// In a file that holds one of these, any property may be sensitive.
const MARKS: [&str; 2] = ["sensitivedynamic", "propertydescriptors"];
/// How many lines from its `sensitive: true` a parameter's value is looked for, under any key.
const REACH: usize = 4;
/// How many bytes around a line are read.
const WINDOW: usize = 8192;

/// Keeps secrets out of the excerpts of one file.
#[derive(Default, Clone)]
pub(crate) struct Censor {
    /// Where values start that may be secrets.
    starts: Vec<usize>,
    /// In lower case, with the names of the sensitive properties.
    words: Vec<String>,
    hides_every_value: bool,
}

impl Censor {
    pub(crate) fn new(registry: &ExtensionRegistry) -> Self {
        let processors = registry.processors().iter().map(|known| known.properties);
        let names = (processors.chain(registry.services().iter().map(|known| known.properties)))
            .flat_map(|properties| properties.declared)
            .filter(|property| property.sensitive)
            .flat_map(|property| property.former_names.iter().copied().chain([property.name]));
        Self { words: names.map(str::to_ascii_lowercase).collect(), ..Self::default() }
    }

    /// Hides what starts here, and the rest of its line.
    pub(crate) fn conceal(&mut self, start: usize) {
        self.starts.push(start);
    }

    /// Comes after the last [`conceal`](Self::conceal) and before the first excerpt.
    pub(crate) fn survey(&mut self, text: &str) {
        let text = text.to_ascii_lowercase();
        self.starts.sort_unstable();
        self.words.extend(WORDS.map(str::to_owned));
        self.words.extend(text.contains("sensitive").then(|| "value".to_owned()));
        self.hides_every_value = MARKS.iter().any(|mark| text.contains(mark));
    }

    /// The part of a line before its first secret. The line is at `start` in `text`.
    pub(crate) fn safe_part<'l>(&self, text: &str, line: &'l str, start: usize) -> &'l str {
        let above = &text[text.ceil_char_boundary(start.saturating_sub(WINDOW))..start];
        let below = &text[start..text.floor_char_boundary(start + WINDOW)];
        let is_flag = |line: &str| line.to_ascii_lowercase().contains("sensitiv");
        let mut nearby = above.lines().rev().take(REACH).chain(below.lines().take(REACH + 1));
        let cut = if self.continues_a_secret(above, line) {
            Some(0)
        } else if self.hides_every_value || nearby.any(is_flag) {
            Some(line.find(':').map_or(0, |colon| colon + 1))
        } else {
            None
        };
        let known = self.starts.get(self.starts.partition_point(|&known| known < start));
        let cuts = [cut, self.after_word(line), known.map(|known| known - start)];
        &line[..line.floor_char_boundary(cuts.into_iter().flatten().min().unwrap_or(line.len()))]
    }

    /// Where the first word ends that announces a secret.
    fn after_word(&self, line: &str) -> Option<usize> {
        let line = line.to_ascii_lowercase();
        let end = self.words.iter().filter_map(|word| Some(line.find(word)? + word.len())).min()?;
        let is_whole = line[..end].ends_with('{');
        let rest = line[end..].bytes().take_while(|it| !is_whole && it.is_ascii_alphabetic());
        // Enough to finish "password", and too little to give away one that has lost its colon.
        Some(end + rest.take(3).count())
    }

    /// Whether the line may be a further one of a secret, such as a key in PEM.
    fn continues_a_secret(&self, above: &str, line: &str) -> bool {
        let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t', '-']).len();
        let has_key = |line: &str| line.contains(": ") || line.trim_end().ends_with(':');
        let mut keyed = above.lines().rev().filter(|line| has_key(line));
        let owner = keyed.find(|owner| !has_key(line) || indent(owner) < indent(line));
        owner.is_some_and(|owner| {
            let takes_text = !has_key(line) || !owner.trim_end().ends_with(':');
            takes_text && (self.hides_every_value || self.after_word(owner).is_some())
        })
    }
}
