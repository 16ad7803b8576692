use stoplog_api::SizeLimits;

use super::{attributes, seeded};

#[test]
fn a_flowfile_passes_at_each_limit_and_fails_one_byte_over() {
    for (seed, mut rng) in seeded(2000) {
        let (attributes, content) = (attributes(&mut rng), rng.u64(..1 << 40));
        let bytes: u64 =
            attributes.iter().map(|(name, value)| (name.len() + value.len()) as u64).sum();
        let whole = bytes + 4 * attributes.iter().count() as u64 + 17 + content;
        let check = |limit, total| {
            SizeLimits { attributes: limit, total, ..SizeLimits::default() }
                .check(&attributes, content)
        };
        assert_eq!(
            [check(bytes, None), check(bytes, Some(whole))],
            [Ok(()), Ok(())],
            "seed {seed}"
        );

        let too_large = (check(u64::MAX, Some(whole - 1)), whole, "stoplog.flowfile.max.size");
        let too_wordy = bytes.checked_sub(1).map(|limit| check(limit, None));
        let too_wordy =
            too_wordy.map(|result| (result, bytes, "stoplog.flowfile.max.attributes.size"));
        for (result, size, setting) in [too_large].into_iter().chain(too_wordy) {
            let message = result.unwrap_err().to_string();
            let ending = format!(" {size} bytes, over the limit of {} bytes ({setting})", size - 1);
            assert!(message.ends_with(&ending), "seed {seed}: {message}");
        }
    }
}

#[test]
fn claimed_sizes_cannot_overflow_their_way_under_the_limit() {
    let limits =
        SizeLimits { attributes: u64::MAX, total: Some(u64::MAX - 1), ..SizeLimits::default() };
    for (count, attributes, content) in [(1 << 62, 0, 0), (0, u64::MAX, 0), (1, 1, u64::MAX - 5)] {
        assert_eq!(limits.check_sizes(count, attributes, content).unwrap_err().size, u64::MAX);
    }
}
