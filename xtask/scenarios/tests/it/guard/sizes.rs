//! The size rule, at ingest and mid-flow.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use stoplog_api::package::PackageWriter;
use stoplog_api::{Activation, Attributes, FlowFile};
use stoplog_scenarios::{Answer, Item, eventually};

use super::sender::assert_answer;
use super::site::{Site, chains, reason};
use super::{KB, MB};

const LIMIT: usize = 64 * KB;
const OVER: &str = "over the limit of 65536 bytes (stoplog.flowfile.max.size)";
const PACKAGE: &str = "Content-Type: application/flowfile-v3\r\n";
const VOLUME: &str = "(what the content repository's volume can take)";

fn listening(volume: u64, limit: &str) -> Site {
    let mut site = Site::new(volume);
    site.set("stoplog.flowfile.max.size", limit);
    site.start(&chains(&["In:Listen > Out:Hand"]));
    site
}

/// A FlowFile's size is that of its package.
fn packaged(attributes: &Attributes, size: usize) -> Vec<u8> {
    let mut package = PackageWriter::new(Vec::new());
    package.write_record(attributes, size as u64, std::io::repeat(1)).unwrap();
    package.into_inner()
}

fn size(flowfile: &FlowFile) -> usize {
    packaged(&flowfile.attributes, flowfile.size() as usize).len()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn l1_attributes_count_and_each_size_around_the_limit_gets_its_answer() {
    let site = listening(1024 * MB, "64 KB");
    let mut sender = site.sender("In");
    let mut post = |way: &str, padding: usize, content: usize| -> Answer {
        let (padding, body) = (Item::padding(0, padding), vec![1; content]);
        let headers = format!("n: 0\r\npadding: {padding}\r\n");
        match way {
            "plain" => sender.post(&headers, &body),
            "gzip" => sender.post(&(headers + "Content-Encoding: gzip\r\n"), &gzip(&body)),
            "package" => {
                let attributes = Attributes::from_iter([("n", "0"), ("padding", &*padding)]);
                sender.post(PACKAGE, &packaged(&attributes, content))
            }
            _ => {
                sender.begin(&(headers + "Transfer-Encoding: chunked\r\n"));
                sender.send(
                    &[format!("{content:x}\r\n").as_bytes(), &body, b"\r\n0\r\n\r\n"].concat(),
                );
                sender.answer()
            }
        }
    };
    assert_answer(&post("plain", 80 * KB, 100), 431, OVER);
    assert_answer(&post("package", 80 * KB, 100), 413, OVER);
    assert_answer(&post("plain", 0, 100), 200, "");
    let overhead = size(&site.held("In-Out")[0]) - 100;

    let mut taken = vec![overhead + 100];
    for total in LIMIT - 20..=LIMIT + 20 {
        for way in ["plain", "chunked", "gzip", "package"] {
            let rest = total - overhead - 100;
            for answer in [post(way, rest, 100), post(way, 100, rest)] {
                if total <= LIMIT {
                    assert_answer(&answer, 200, "");
                    taken.push(total);
                } else {
                    // A body that is judged as it arrives may be refused before its last byte.
                    let named = |size| answer.text.contains(&format!("{size} bytes, {OVER}"));
                    assert!(answer.status == 413 && (LIMIT + 1..=total).any(named), "{answer:?}");
                }
            }
        }
    }
    let mut held = Vec::from_iter(site.held("In-Out").iter().map(size));
    held.sort_unstable();
    assert_eq!(held, taken);
}

#[test]
fn i2_a_body_of_unknown_length_is_refused_as_it_passes_the_limit_and_leaves_nothing() {
    let site = listening(1024 * MB, "2 MB");
    let (mut sender, over) = (site.sender("In"), "over the limit of 2097152 bytes");
    assert_answer(&sender.upload_without_end(&[7; 10 * KB], || {}), 413, over);
    let bomb = gzip(&[0; 1024 * KB]).repeat(500);
    assert_answer(&sender.post("Content-Encoding: gzip\r\n", &bomb), 413, over);
    site.assert_back_at_baseline();
    // Both went to disk as they came, and no further than the limit.
    let written = site.disk.bytes_written_under(site.settings.content_path());
    assert!((3 * MB..=4 * MB).contains(&written), "{written}");
    assert_answer(&sender.post_item(0, 1024 * KB, ""), 200, "");
    assert_eq!(site.drain("Out", 1), [0]);
}

#[test]
fn a_length_that_could_never_fit_the_volume_is_refused_before_its_body() {
    let site = listening(64 * MB, "");
    let mut sender = site.sender("In");
    sender.begin(&format!("Content-Length: {}\r\n", 50 * MB));
    let answer = sender.answer();
    assert_answer(&answer, 413, VOLUME);

    let mut claim = packaged(&Attributes::from_iter([("n", "0")]), 0);
    claim.splice(claim.len() - 8.., (50 * MB).to_be_bytes());
    assert_answer(&sender.post(PACKAGE, &claim), 413, VOLUME);
    assert_eq!(site.disk.bytes_written_under(site.settings.content_path()), 0);

    // What is under the limit that it names does fit.
    let limit = answer.text.split("limit of ").nth(1).unwrap().split(' ').next().unwrap();
    assert_answer(&sender.post_item(0, limit.parse::<usize>().unwrap() - KB, ""), 200, "");
    assert_eq!(site.drain("Out", 1), [0]);
}

/// `Grow` adds to each item as much of attributes and content as its `words` and `bytes` say.
fn growing(limit: &str, flow: &[&str]) -> Site {
    let mut site = Site::new(64 * MB);
    site.set("stoplog.flowfile.max.size", limit);
    site.define("Grow", Activation::Input, |_, session| {
        for mut flowfile in session.get_batch(100)? {
            let amount = |name| flowfile.attribute(name).map(|text| text.parse().unwrap());
            let (words, bytes) = (amount("words"), amount("bytes"));
            session.put_attribute(&mut flowfile, "grown", &"x".repeat(words.unwrap_or(0)))?;
            if let Some(bytes) = bytes {
                let mut writer = session.new_content()?;
                (0..bytes / KB).try_for_each(|_| writer.write_all(&[1; KB]))?;
                session.set_content(&mut flowfile, writer.finish()?)?;
            }
            session.transfer(flowfile, "success")?;
        }
        Ok(())
    });
    site.start(&chains(&[&["In:Door > Grow:Grow > Out:Outlet"], flow].concat()));
    site
}

#[test]
fn what_grows_too_large_goes_to_failure_or_else_to_dead_letters_and_the_rest_move_on() {
    let ways: [(&[&str], _); 3] =
        [(&["Grow ! Parked:Funnel"], "Grow-Parked"), (&[], "Grow"), (&["Grow ! Grow"], "Grow")];
    for (flow, place) in ways {
        let site = growing("64 KB", flow);
        site.feed(
            "In",
            (0..100).map(|n| match n {
                0 => Item::new(n).with("words", LIMIT),
                1 => Item::new(n).with("bytes", 10 * LIMIT),
                2 => Item::new(n).with("words", LIMIT / 2).with("bytes", LIMIT / 2),
                _ => Item::new(n),
            }),
        );
        site.assert_arrived(3..100);
        let failed = site.held(place);
        assert!(failed.iter().map(Item::number_of).eq(0..3));
        for flowfile in failed {
            assert!(reason(&flowfile).ends_with(OVER), "{flowfile:?}");
            assert_eq!((flowfile.attribute("grown"), flowfile.size()), (None, 20));
        }
    }
}

#[test]
fn work_that_could_never_fit_the_volume_is_not_tried_for_ever() {
    let site = growing("", &[]);

    let endless = Item::new(0).with("bytes", usize::MAX);
    site.feed("In", [endless, Item::new(2)]);
    site.assert_arrived([2]);
    // Each of its versions would fit, but not both.
    site.feed("In", [Item::new(1).sized(26 << 20).with("bytes", 26 << 20), Item::new(3)]);
    site.assert_arrived([2, 3]);
    eventually("both are dead letters", || site.dead_letters() == 2);
    assert!(site.held("Grow").iter().all(|letter| reason(letter).ends_with(VOLUME)));
    assert_eq!(site.disk.no_space_count(), 0);
}

#[test]
fn a_flowfile_that_its_failure_has_put_over_the_limit_can_still_be_trimmed() {
    let site = growing("64 KB", &["Grow ! Mend:Hand"]);
    site.feed("In", [Item::new(0).sized(LIMIT - 200).with("words", 200)]);
    let mut session = site.session("Mend");
    let mut flowfile = stoplog_scenarios::take_one(&mut *session);
    session.change_attributes(&mut flowfile, &[("words", None)]).unwrap();
    assert!(size(&flowfile) > LIMIT);
    session.put_attribute(&mut flowfile, "more", "no").unwrap_err();
}
