/// A number with its digits in groups: `12,000`.
pub fn grouped(number: u64) -> String {
    let mut digits = number.to_string();
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|place| digits.insert(place, ','));
    digits
}

/// A number of things as a message gives it: `1 FlowFile`, `12,000 FlowFiles`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Has serde store a type as its `Display` text and read it back with `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub(crate) use serde_as_text;

#[test]
fn counts_are_grouped_by_thousands() {
    let counts = [1, 999, 1000, 123_456, 1_234_567].map(|number| counted(number, "key"));
    assert_eq!(counts, ["1 key", "999 keys", "1,000 keys", "123,456 keys", "1,234,567 keys"]);
}
