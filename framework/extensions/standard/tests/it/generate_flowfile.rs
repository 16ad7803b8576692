use stoplog_api::{ProcessError, SizeLimits};

use super::*;

fn generate(properties: Pairs) -> Vec<Output> {
    let runner = start("GenerateFlowFile", properties);
    runner.trigger().unwrap();
    runner.take("success")
}

#[test]
fn random_content_has_the_size_and_is_shared_unless_unique() {
    for (size, bytes) in [("1 KB", 1024), ("600 KB", 614_400)] {
        for unique in ["false", "true"] {
            let made =
                generate(&[("File Size", size), ("Batch Size", "2"), ("Unique FlowFiles", unique)]);
            assert_eq!((made.len(), made[0].content.len()), (2, bytes));
            assert!(made[0].content.is_ascii());
            assert_eq!(made[0].content != made[1].content, unique == "true");
        }
    }
    assert!(!generate(&[("File Size", "1 KB"), ("Data Format", "Binary")])[0].content.is_ascii());
    assert!(generate(&[])[0].content.is_empty());
}

#[test]
fn custom_text_and_attributes_are_evaluated() {
    let text = ("generate-ff-custom-text", "${literal('é'):toUpper()}");
    let made = generate(&[text, ("mime-type", "text/plain"), ("n", "${literal(1):plus(1)}")]);
    assert_eq!(made[0].content, "É".as_bytes());
    assert_eq!((values(&made, "mime.type"), values(&made, "n")), (vec!["text/plain"], vec!["2"]));
    let message = refusal("GenerateFlowFile", &[text, ("Unique FlowFiles", "true")]);
    assert_says(&message, "property 'Custom Text': it needs");
}

#[test]
fn a_large_batch_is_committed_in_pieces() {
    let runner = start("GenerateFlowFile", &[("Batch Size", "25")]);
    runner.set(|conditions| conditions.full_at = 10);
    runner.trigger().unwrap();
    assert_eq!(runner.observed().commits, [10, 10, 5]);
}

#[test]
fn content_over_the_limit_is_refused_before_it_is_made() {
    let limits = SizeLimits { total: Some(1 << 20), ..SizeLimits::default() };
    let generate = descriptor(Disk::real(), "GenerateFlowFile");
    let runner = TestRunner::start_within(limits, &generate, &[("File Size", "2 MB")]).unwrap();
    assert!(matches!(runner.trigger(), Err(ProcessError::TooLarge(_))));
    assert_eq!(runner.observed().bytes_written, 0);
}
