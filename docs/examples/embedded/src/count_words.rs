//! The program's own processor.

use std::io::Read;

use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor,
};
use stoplog_kit::property::{COUNT_OR_ZERO, with_default};
use stoplog_kit::{Context, FAILURE, Route, SUCCESS, Transform, bad_input, relationships};

const LEAST: PropertyDescriptor =
    with_default("Minimum Words", COUNT_OR_ZERO, "1", "A text with fewer goes to `failure`.");

pub fn descriptor() -> ProcessorDescriptor {
    CountWords::describe("org.example.CountWords", "Sets `word.count`.", &[LEAST], |_| {
        relationships(&[(SUCCESS, "Texts that are long enough."), (FAILURE, "All others.")])
    })
}

struct CountWords {
    least: u64,
}

impl Transform for CountWords {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self { least: context.get(LEAST.name)? })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        // The content is streamed, so it may be of any size.
        let (mut count, mut is_in_word) = (0_u64, false);
        for byte in session.read(flowfile)?.bytes() {
            let is_letter = !byte?.is_ascii_whitespace();
            count += u64::from(is_letter && !is_in_word);
            is_in_word = is_letter;
        }
        if count < self.least {
            return Err(bad_input(format!("it has {count} words, and needs {}", self.least)));
        }
        session.put_attribute(flowfile, "word.count", &count.to_string())?;
        Ok(Route::To(SUCCESS))
    }
}

#[cfg(test)]
mod tests {
    use stoplog_testing::TestRunner;

    #[test]
    fn words_are_counted_and_a_short_text_fails() -> Result<(), stoplog_api::ProcessError> {
        let runner = TestRunner::start(&super::descriptor(), &[("Minimum Words", "2")])?;
        runner.enqueue(&[], b" one two\nthree ");
        runner.enqueue(&[], b"one");
        runner.run()?;
        assert_eq!(runner.take("success")[0].attribute("word.count"), Some("3"));
        assert_eq!(runner.take("failure")[0].content, b"one");
        Ok(())
    }
}
