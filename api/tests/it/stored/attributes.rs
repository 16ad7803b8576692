use stoplog_api::Attributes;
use stoplog_api::codec::Decoder;

use super::{Model, attributes, changed, changes, encoded, mangled, seeded};

fn pairs(model: &Model) -> impl Iterator<Item = (&str, &str)> {
    model.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

fn difference<'a>(earlier: &'a Model, later: &'a Model) -> Vec<(&'a str, Option<&'a str>)> {
    let set = pairs(later).filter(|(name, _)| earlier.get(*name) != later.get(*name));
    let removed = pairs(earlier).filter(|(name, _)| !later.contains_key(*name));
    let mut all: Vec<_> = set.map(|(name, value)| (name, Some(value))).collect();
    all.extend(removed.map(|(name, _)| (name, None)));
    all.sort_unstable();
    all
}

#[test]
fn attributes_and_their_deltas_follow_a_map() {
    for (seed, mut rng) in seeded(200) {
        let mut versions = vec![(Attributes::default(), Model::new())];
        for _ in 0..30 {
            // Mostly a chain, but also siblings, which share a base and differ in their overlays.
            let parent =
                if rng.u8(..4) == 0 { rng.usize(..versions.len()) } else { versions.len() - 1 };
            let (changes, mut model) = (changes(&mut rng), versions[parent].1.clone());
            let current = match changes.as_slice() {
                [(name, Some(value))] => versions[parent].0.with(name, value),
                _ => changed(&versions[parent].0, &changes),
            };
            for (name, value) in changes.clone() {
                model.remove(&name);
                model.extend(value.map(|value| (name, value)));
            }

            assert!(current.iter().eq(pairs(&model)), "seed {seed}");
            for name in model.keys().chain(changes.iter().map(|change| &change.0)) {
                assert_eq!(current.get(name), model.get(name).map(String::as_str), "seed {seed}");
            }
            let size: usize = pairs(&model).map(|(name, value)| name.len() + value.len()).sum();
            assert!(current.size() == size as u64 && current.heap_size() >= size, "seed {seed}");

            let (whole, afresh) =
                (encoded(|out| current.encode(out)), Attributes::from_iter(pairs(&model)));
            assert_eq!(whole, encoded(|out| afresh.encode(out)), "seed {seed}");
            assert_eq!(
                Attributes::decode(&mut Decoder::new(&whole)).unwrap(),
                current,
                "seed {seed}"
            );

            for (earlier, its_model) in
                [parent, rng.usize(..versions.len())].map(|at| &versions[at])
            {
                assert_eq!(
                    current.changes_since(earlier),
                    difference(its_model, &model),
                    "seed {seed}"
                );
                assert_eq!(current == *earlier, model == *its_model, "seed {seed}");
                let delta = encoded(|out| current.encode_changes(earlier, out));
                // Recovery applies it to a version that is equal but packed differently.
                for base in [earlier.clone(), pairs(its_model).collect()] {
                    let mut input = Decoder::new(&delta);
                    assert_eq!(base.decode_changes(&mut input).unwrap(), current, "seed {seed}");
                    assert!(input.is_empty());
                }
            }
            versions.push((current, model));
        }
    }
}

#[test]
fn the_stored_form_is_fixed() {
    let first = Attributes::from_iter([("b", "old"), ("a", ""), ("b", "xy")]);
    assert_eq!(encoded(|out| first.encode(out)), b"\x08\x01a\x01\x01b\x03xy");
    let second = first.with_changes(&[("a", None), ("c", Some(&"v".repeat(64)))]);
    let delta = encoded(|out| second.encode_changes(&first, out));
    assert_eq!(delta, [b"\x47\x01a\x00\x01c\x41\x01".as_slice(), &[b'v'; 64]].concat());
}

#[test]
fn a_large_value_is_freed_when_it_is_replaced_or_removed() {
    let large = Attributes::from_iter([("large", "x".repeat(100_000).as_str())]);
    for value in [None, Some("small")] {
        assert!(large.with_changes(&[("large", value)]).heap_size() < 200);
    }
}

#[test]
fn a_list_with_a_repeat_a_removal_or_names_out_of_order_is_refused() {
    for list in [&b"\x06\x01a\x01\x01a\x01"[..], b"\x03\x01a\x00", b"\x06\x01b\x01\x01a\x01"] {
        assert!(Attributes::decode(&mut Decoder::new(list)).is_err(), "{list:?}");
    }
}

#[test]
fn arbitrary_bytes_are_refused_or_give_a_sound_map() {
    let (mut accepted, mut refused) = (0, 0);
    for (seed, mut rng) in seeded(4000) {
        let (earlier, later) = (attributes(&mut rng), attributes(&mut rng));
        let whole = mangled(&mut rng, &encoded(|out| later.encode(out)));
        let delta = mangled(&mut rng, &encoded(|out| later.encode_changes(&earlier, out)));
        let whole = Attributes::decode(&mut Decoder::new(&whole));
        for result in [whole, earlier.decode_changes(&mut Decoder::new(&delta))] {
            let Ok(decoded) = result.inspect_err(|_| refused += 1) else { continue };
            accepted += 1;
            assert!(decoded.iter().is_sorted_by(|a, b| a.0 < b.0), "seed {seed}");
            assert!(
                decoded.iter().all(|(name, value)| decoded.get(name) == Some(value)),
                "seed {seed}"
            );
        }
    }
    assert!(accepted > 500 && refused > 500, "{accepted} accepted, {refused} refused");
}
