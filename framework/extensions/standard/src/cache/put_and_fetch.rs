//! PutDistributedMapCache and FetchDistributedMapCache.

use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
    PropertyKind,
};
use stoplog_kit::property::{CHARACTER_SET, COUNT, choice, template, with_default};
use stoplog_kit::{
    Context, FAILURE, Route, SUCCESS, Transform, Value, bad_input, read_start, relationships,
};

use super::{CACHE, Map, key};

const KEY: &str = "Cache Entry Identifier";
const STRATEGY: &str = "Cache Update Strategy";
const MAX_SIZE: &str = "Max Cache Size";
const ATTRIBUTE: &str = "Put Cache Value In Attribute";
const MAX_LENGTH: &str = "Max Length To Put In Attribute";
const NOT_FOUND: &str = "not-found";

const PUT: &[Property] = &[
    CACHE,
    template(KEY, "The key.").required(),
    choice(STRATEGY, &["replace", "keeporiginal"], "What happens if the key has a value.")
        .formerly(&["Cache update strategy"]),
    with_default(MAX_SIZE, PropertyKind::DataSize, "1 MB", "The largest content.")
        .formerly(&["Max cache entry size"]),
];

const FETCH: &[Property] = &[
    CACHE,
    template(KEY, "The key, or several with commas between them if the values go in attributes.")
        .required()
        .default("${hash.value}"),
    template(
        ATTRIBUTE,
        "The attribute that gets the value in place of the content. With several keys, a dot and the key are added.",
    ),
    with_default(MAX_LENGTH, COUNT, "256", "How many characters of the value an attribute gets."),
    CHARACTER_SET,
];

pub(crate) fn descriptors() -> [ProcessorDescriptor; 2] {
    let put = Put::describe(
        "org.apache.nifi.processors.standard.PutDistributedMapCache",
        "Stores the content in the map cache, and says in `cached` whether it did.",
        PUT,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles that were stored."),
                (
                    FAILURE,
                    "FlowFiles that are empty or too large, or whose key is blank or kept its value.",
                ),
            ])
        },
    );
    let fetch = Fetch::describe(
        "org.apache.nifi.processors.standard.FetchDistributedMapCache",
        "Reads a value from the map cache into the content or an attribute.",
        FETCH,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles for which every key has a value."),
                (NOT_FOUND, "FlowFiles for which one has none."),
                (FAILURE, "FlowFiles whose key is blank."),
            ])
        },
    );
    [put, fetch]
}

struct Put {
    map: Map,
    key: Value,
    replaces: bool,
    most: usize,
}

impl Transform for Put {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (replaces, most) = (context.is(STRATEGY, "replace"), context.buffer_size(MAX_SIZE)?);
        Ok(Self { map: super::open(context)?, key: context.required(KEY)?, replaces, most })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let (key, size) = (key(KEY, &self.key, flowfile)?, flowfile.size());
        if !(1..=self.most as u64).contains(&size) {
            return Err(bad_input(format!(
                "the content has {size} bytes, not from 1 to '{MAX_SIZE}'"
            )));
        }
        let stores = self.replaces || self.map.peek(session, &key)?.is_none();
        if stores {
            let content = read_start(session, flowfile, self.most)?;
            self.map.put(session, &key, &content)?;
        }
        session.put_attribute(flowfile, "cached", &stores.to_string())?;
        Ok(Route::To(if stores { SUCCESS } else { FAILURE }))
    }
}

struct Fetch {
    map: Map,
    keys: Value,
    attribute: Option<Value>,
    length: usize,
}

impl Transform for Fetch {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (attribute, length) = (context.property(ATTRIBUTE), context.get(MAX_LENGTH)?);
        Ok(Self { map: super::open(context)?, keys: context.required(KEY)?, attribute, length })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let keys = key(KEY, &self.keys, flowfile)?.into_owned();
        let Some(attribute) = &self.attribute else {
            let Some(value) = self.map.get(session, &keys)? else {
                return Ok(Route::To(NOT_FOUND));
            };
            return session.write(flowfile, &value).map(|()| Route::To(SUCCESS));
        };
        let attribute = attribute.evaluate(Some(flowfile))?.into_owned();
        let is_list = keys.contains(',');
        for key in keys.split(',').map(|key| if is_list { key.trim() } else { key }) {
            let Some(value) = self.map.get(session, key)? else { return Ok(Route::To(NOT_FOUND)) };
            let name = if is_list { format!("{attribute}.{key}") } else { attribute.clone() };
            let text: String = String::from_utf8_lossy(&value).chars().take(self.length).collect();
            session.put_attribute(flowfile, &name, &text)?;
        }
        Ok(Route::To(SUCCESS))
    }
}
