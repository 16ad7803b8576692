use std::sync::Arc;

use fastrand::Rng;
use smallvec::SmallVec;
use stoplog_api::PropertyKind::{self, Boolean, OneOf, Text};
use stoplog_api::{
    Activation, ComponentContext, DataSize, DynamicProperties, FlowFile, ProcessContext,
    ProcessError, ProcessSession, Processor, ProcessorDescriptor, Properties,
    PropertyDescriptor as Property, RelationshipDescriptor, SizeLimits,
};
use stoplog_kit::property::{CHARACTER_SET, COUNT};
use stoplog_kit::{SUCCESS, Value, evaluate};

const FILE_SIZE: &str = "File Size";
const BATCH_SIZE: &str = "Batch Size";
const DATA_FORMAT: &str = "Data Format";
const UNIQUE: &str = "Unique FlowFiles";
const CUSTOM_TEXT: &str = "Custom Text";
const MIME_TYPE: &str = "Mime Type";

/// Random content is made in blocks of at most this size.
const BLOCK: u64 = 256 * 1024;
const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 \n";

const PROPERTIES: &[Property] = &[
    Property::new(FILE_SIZE, PropertyKind::DataSize, "The size of random content.")
        .required()
        .default("0B")
        .expressions(),
    Property::new(BATCH_SIZE, COUNT, "How many FlowFiles a trigger makes.").required().default("1"),
    Property::new(DATA_FORMAT, OneOf(&["Binary", "Text"]), "What random content consists of.")
        .required()
        .default("Text"),
    Property::new(UNIQUE, Boolean, "Whether each FlowFile gets random content of its own.")
        .required()
        .default("false"),
    Property::new(CUSTOM_TEXT, Text, "The content, in place of random content.")
        .formerly(&["generate-ff-custom-text"])
        .expressions()
        .checked_with(|all, name| {
            match all.is_set(name) && (all.is(UNIQUE, "true") || all.is(DATA_FORMAT, "Binary")) {
                true => {
                    Err(format!("it needs '{DATA_FORMAT}' to be Text and '{UNIQUE}' to be false"))
                }
                false => Ok(()),
            }
        }),
    CHARACTER_SET,
    Property::new(MIME_TYPE, Text, "The value for 'mime.type'.").formerly(&["mime-type"]),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.GenerateFlowFile",
        description: "Makes FlowFiles with random or given content.",
        properties: Properties {
            declared: PROPERTIES,
            dynamic: Some(DynamicProperties::new("Adds an attribute of this name.")),
        },
        relationships: |_| vec![RelationshipDescriptor::new(SUCCESS, "Every new FlowFile.")],
        activation: Activation::Generate,
        supports_batching: true,
        serial: false,
        routes: false,
        start: Arc::new(|context| Ok(Box::new(GenerateFlowFile::start(&*context)?))),
    }
}

struct GenerateFlowFile {
    attributes: Vec<(String, Value)>,
    batch_size: u32,
    custom_text: Option<Value>,
    size: u64,
    is_text: bool,
    /// The start of every FlowFile's random content, unless each is to be unique.
    shared_block: Option<Vec<u8>>,
    limits: SizeLimits,
}

impl GenerateFlowFile {
    fn start(context: &dyn ProcessContext) -> Result<Self, ProcessError> {
        let properties: &dyn ComponentContext = context;
        let is_text = properties.parse_required::<String>(DATA_FORMAT)? == "Text";
        let (unique, custom_text) =
            (properties.parse_required::<bool>(UNIQUE)?, context.property(CUSTOM_TEXT));
        let mut attributes = context.dynamic_properties();
        attributes.extend(context.property(MIME_TYPE).map(|v| (FlowFile::MIME_TYPE.to_owned(), v)));
        let mut generator = Self {
            attributes,
            batch_size: properties.parse_required(BATCH_SIZE)?,
            custom_text,
            size: properties.parse_required::<DataSize>(FILE_SIZE)?.bytes(),
            is_text,
            shared_block: None,
            limits: context.size_limits(),
        };
        generator.shared_block = (!unique).then(|| generator.random_block());
        Ok(generator)
    }

    fn random_block(&self) -> Vec<u8> {
        let mut block = vec![0; self.size.min(BLOCK) as usize];
        Rng::new().fill(&mut block);
        if self.is_text {
            block.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte) % LETTERS.len()]);
        }
        block
    }

    fn write_random(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<(), ProcessError> {
        match &self.shared_block {
            _ if self.size == 0 => return Ok(()),
            Some(block) if self.size <= BLOCK => return session.write(flowfile, block),
            _ => self.limits.check(&flowfile.attributes, self.size)?,
        }
        let mut writer = session.new_content()?;
        for start in (0..self.size).step_by(BLOCK as usize) {
            let length = (self.size - start).min(BLOCK) as usize;
            match &self.shared_block {
                Some(block) => writer.write_all(&block[..length])?,
                None => writer.write_all(&self.random_block()[..length])?,
            }
        }
        session.set_content(flowfile, writer.finish()?)
    }
}

impl Processor for GenerateFlowFile {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let values = self.attributes.iter().map(|(name, value)| evaluate(name, value, None));
        let values: SmallVec<[_; 16]> = values.collect::<Result<_, _>>()?;
        let names = self.attributes.iter().map(|(name, _)| name.as_str());
        let attributes: SmallVec<[_; 16]> = names.zip(values.iter().map(|v| &**v)).collect();
        let text = self.custom_text.as_ref().map(|text| evaluate(CUSTOM_TEXT, text, None));
        let text = text.transpose()?;
        for made in 0..self.batch_size {
            if made > 0 && session.is_full() {
                session.commit()?;
            }
            let mut flowfile = session.create(&attributes)?;
            match &text {
                Some(text) => session.write(&mut flowfile, text.as_bytes())?,
                None => self.write_random(session, &mut flowfile)?,
            }
            session.transfer(flowfile, SUCCESS)?;
        }
        Ok(())
    }
}
