use std::io::{self, BufRead};

use blake2::Blake2b;
use sha2::Digest;
use sha2::digest::consts::{U20, U32, U48, U64};
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::property::{choice, flag};
use stoplog_kit::{Context, FAILURE, Route, SUCCESS, Transform, bad_input, relationships};

const ALGORITHM: &str = "Hash Algorithm";
const REFUSES_EMPTY: &str = "Fail When Content Empty";

type Hash = fn(&mut dyn BufRead) -> io::Result<String>;

const ALGORITHMS: [(&str, Hash); 17] = [
    ("SHA-256", hash::<sha2::Sha256>),
    ("MD2", hash::<md2::Md2>),
    ("MD5", hash::<md5::Md5>),
    ("SHA-1", hash::<sha1::Sha1>),
    ("SHA-224", hash::<sha2::Sha224>),
    ("SHA-384", hash::<sha2::Sha384>),
    ("SHA-512", hash::<sha2::Sha512>),
    ("SHA-512/224", hash::<sha2::Sha512_224>),
    ("SHA-512/256", hash::<sha2::Sha512_256>),
    ("SHA3-224", hash::<sha3::Sha3_224>),
    ("SHA3-256", hash::<sha3::Sha3_256>),
    ("SHA3-384", hash::<sha3::Sha3_384>),
    ("SHA3-512", hash::<sha3::Sha3_512>),
    ("BLAKE2-160", hash::<Blake2b<U20>>),
    ("BLAKE2-256", hash::<Blake2b<U32>>),
    ("BLAKE2-384", hash::<Blake2b<U48>>),
    ("BLAKE2-512", hash::<Blake2b<U64>>),
];

const NAMES: [&str; ALGORITHMS.len()] = {
    let (mut names, mut place) = ([""; ALGORITHMS.len()], 0);
    while place < names.len() {
        names[place] = ALGORITHMS[place].0;
        place += 1;
    }
    names
};

const PROPERTIES: &[Property] = &[
    flag(REFUSES_EMPTY, false, "Whether empty content goes to `failure`.")
        .formerly(&["fail_when_empty"]),
    choice(ALGORITHM, &NAMES, "BLAKE2 means BLAKE2b.").formerly(&["hash_algorithm"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    HashContent::describe(
        "org.apache.nifi.processors.standard.CryptographicHashContent",
        "Streams the content through a hash, which it puts in lower-case hex in an attribute such \
         as `content_SHA-256`.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles with their hash."),
                (FAILURE, "Empty FlowFiles, if they are refused."),
            ])
        },
    )
}

fn hash<D: Digest>(input: &mut dyn BufRead) -> io::Result<String> {
    let mut digest = D::new();
    while let block @ [_, ..] = input.fill_buf()? {
        let length = block.len();
        digest.update(block);
        input.consume(length);
    }
    Ok(hex::encode(digest.finalize()))
}

struct HashContent {
    hash: Hash,
    attribute: String,
    refuses_empty: bool,
}

impl Transform for HashContent {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (name, hash) = ALGORITHMS
            .into_iter()
            .find(|(name, _)| context.is(ALGORITHM, name))
            .unwrap_or(ALGORITHMS[0]);
        Ok(Self {
            hash,
            attribute: format!("content_{name}"),
            refuses_empty: context.get(REFUSES_EMPTY)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        if self.refuses_empty && flowfile.size() == 0 {
            return Err(bad_input("the content is empty"));
        }
        let hex = (self.hash)(&mut session.read(flowfile)?)?;
        session.put_attribute(flowfile, &self.attribute, &hex).map(|()| Route::To(SUCCESS))
    }
}
