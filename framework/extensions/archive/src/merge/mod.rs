//! MergeContent: many FlowFiles into one.

mod formats;
mod settings;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use stoplog_api::{
    Activation, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, Properties, now,
    package,
};
use stoplog_kit::fragments::{self, ORIGINAL};
use stoplog_kit::{
    Bin, Binning, Context, FAILURE, Merger, Placing, Reason, bad_input, reject, relationships,
    rewrite, uuid,
};

use self::formats::Members;
use self::settings::{Format, PROPERTIES, Settings};
use crate::{TAR_TYPE, UNKNOWN_TYPE, ZIP_TYPE, guards};

pub(crate) fn descriptor() -> ProcessorDescriptor {
    ProcessorDescriptor {
        type_name: "org.apache.nifi.processors.standard.MergeContent",
        description: "Collects FlowFiles in bins, and streams each bin into one FlowFile. That gets \
            `merge.count`, `merge.bin.age`, `merge.reason`, `mime.type`, and as `filename` the only \
            member's, the first `segment.original.filename` or its own `uuid`, with the format's \
            extension. The members get its `uuid` in `merge.uuid`.\n\n\
            FlowFiles in bins stay in their connection, where a stop or a crash finds them. Unlike \
            in NiFi they do not count towards its back pressure, so a bin may be larger than that. \
            The bins' attributes may take an eighth of `stoplog.memory.budget`, or about 40,000 \
            small FlowFiles by default, and less while all processors together hold a quarter. Past \
            that the oldest bin is merged early. `--until-idle` waits for `Max Bin Age`; without \
            one, it reports the FlowFiles that remain.",
        properties: Properties { declared: PROPERTIES, dynamic: None },
        relationships: |_| {
            relationships(&[
                ("merged", "A FlowFile for each bin."),
                (ORIGINAL, "The members."),
                (
                    FAILURE,
                    "Fragments of an incomplete or contradictory set, members of a bin that is too \
                large for the node, and those whose name climbs with `..` or is already in the ZIP.",
                ),
            ])
        },
        activation: Activation::Input,
        supports_batching: false,
        serial: true,
        routes: false,
        start: Arc::new(|context| {
            let context = Context(context);
            let settings = Settings::read(&context)?;
            let limits = settings.limits.clone();
            Ok(Box::new(Binning::new(context.clone(), MergeContent { context, settings }, limits)))
        }),
    }
}

struct MergeContent {
    context: Context,
    settings: Settings,
}

fn number(flowfile: &FlowFile, name: &str) -> Result<Option<u64>, ProcessError> {
    let number = flowfile.attribute(name).map(|text| text.trim().parse()).transpose();
    number.map_err(|_| bad_input(format!("'{name}' is not a whole number")))
}

/// Orders fragments, if they are all there and each just once.
fn order(members: &mut [FlowFile], reason: Reason) -> Result<(), ProcessError> {
    let index = |member: &FlowFile| number(member, fragments::INDEX).ok().flatten();
    let counts: HashSet<_> =
        members.iter().filter_map(|it| number(it, fragments::COUNT).ok().flatten()).collect();
    members.sort_by_cached_key(index);
    if let Some(pair) = members.windows(2).find(|pair| index(&pair[0]) == index(&pair[1])) {
        return Err(bad_input(format!(
            "there are two fragments with the index {}",
            index(&pair[0]).unwrap_or(0)
        )));
    }
    let when = match reason {
        Reason::Timeout => "at the 'Max Bin Age'",
        Reason::TooManyBins => "when the 'Maximum Number of Bins' was reached",
        Reason::TooManyHeld => "when the bins reached their share of stoplog.memory.budget",
        _ => "in the end",
    };
    match Vec::from_iter(counts)[..] {
        [count] if count == members.len() as u64 => Ok(()),
        [count] => {
            Err(bad_input(format!("{} of {count} fragments were there {when}", members.len())))
        }
        [] => Err(bad_input(format!("no fragment had a '{}' {when}", fragments::COUNT))),
        _ => Err(bad_input(format!("the fragments differ in their '{}'", fragments::COUNT))),
    }
}

/// The attributes that no two members have with different values.
fn unique_attributes(members: &[FlowFile]) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut values = BTreeMap::new();
    for (name, value) in members.iter().flat_map(|member| member.attributes.iter()) {
        let known = values.entry(name).or_insert(Some(value));
        *known = known.filter(|known| *known == value);
    }
    values.into_iter().filter(|(_, value)| value.is_some())
}

impl MergeContent {
    /// The members' names in an archive. Those that can have none go to `failure`.
    fn names(
        &self,
        session: &mut dyn ProcessSession,
        bin: &mut Bin,
    ) -> Result<Vec<String>, ProcessError> {
        let (mut names, mut taken, mut refused) = (Vec::new(), HashSet::new(), Vec::new());
        bin.members.retain(|member| {
            let path = member
                .attribute(FlowFile::PATH)
                .filter(|_| self.settings.keeps_path)
                .map(|path| format!("{path}/"));
            let whole =
                path.unwrap_or_default() + member.attribute(FlowFile::FILENAME).unwrap_or_default();
            let name = guards::steps(&whole).map(|steps| steps.join("/")).and_then(|name| {
                let is_new =
                    !matches!(self.settings.format, Format::Zip(_)) || taken.insert(name.clone());
                if is_new {
                    Ok(name)
                } else {
                    Err(bad_input(format!("the ZIP already has an entry '{name}'")))
                }
            });
            name.map(|name| names.push(name))
                .map_err(|cause| refused.push((member.clone(), cause)))
                .is_ok()
        });
        refused
            .into_iter()
            .try_for_each(|(member, cause)| reject(&*self.context, session, member, &cause))?;
        Ok(names)
    }
}

impl Merger for MergeContent {
    fn place(&self, flowfile: &FlowFile) -> Result<Placing, ProcessError> {
        let mut placing = Placing { entries: 1, ..Placing::default() };
        if self.settings.defragments {
            let missing = |name| bad_input(format!("a fragment needs the attribute '{name}'"));
            number(flowfile, fragments::INDEX)?.ok_or_else(|| missing(fragments::INDEX))?;
            let group = flowfile
                .attribute(fragments::IDENTIFIER)
                .ok_or_else(|| missing(fragments::IDENTIFIER))?;
            return Ok(Placing {
                group: group.to_owned(),
                expected: number(flowfile, fragments::COUNT)?,
                ..placing
            });
        }
        if let Some(name) = &self.settings.correlation {
            placing.group =
                flowfile.attribute(&name.evaluate(Some(flowfile))?).unwrap_or_default().to_owned();
        }
        if let Some((check, closing)) = &self.settings.termination
            && check.evaluate(Some(flowfile))?.trim().eq_ignore_ascii_case("true")
        {
            placing.closing = *closing;
        }
        Ok(placing)
    }

    fn merge(
        &self,
        session: &mut dyn ProcessSession,
        bin: &mut Bin,
        reason: Reason,
    ) -> Result<FlowFile, ProcessError> {
        let Settings { format, defragments, keeps_unique, .. } = &self.settings;
        if *defragments {
            order(&mut bin.members, reason)?;
        }
        let names = if let Format::Tar(_) | Format::Zip(_) = format {
            self.names(session, bin)?
        } else {
            Vec::new()
        };
        let flowfiles = &bin.members[..];
        let first = flowfiles.first().ok_or_else(|| bad_input("no member is left"))?;
        let content = rewrite(session.new_content()?, bin.bytes, |output| {
            let members = Members { session, flowfiles, names };
            match format {
                Format::Concatenation(texts) => {
                    let text = |it: &stoplog_kit::Value| {
                        it.evaluate(Some(first)).map(|text| text.as_bytes().to_vec())
                    };
                    let [header, demarcator, footer] =
                        texts.each_ref().map(|it| it.as_ref().map_or(Ok(Vec::new()), text));
                    members.concatenate(&[header?, demarcator?, footer?], output)
                }
                Format::ConcatenationOfFiles(delimiters) => members.concatenate(delimiters, output),
                Format::Tar(modified) => members.tar(modified.as_ref(), output),
                Format::Zip(level) => members.zip(*level, output),
                Format::Package => members.package(output),
            }
        })?;
        let mut merged = session.create_joined(flowfiles)?;
        session.set_content(&mut merged, content)?;
        let common = merged.clone();
        let (media_type, extension) = match format {
            Format::Tar(_) => (TAR_TYPE, ".tar"),
            Format::Zip(_) => (ZIP_TYPE, ".zip"),
            Format::Package => (package::MEDIA_TYPE, ".pkg"),
            _ => (common.attribute(FlowFile::MIME_TYPE).unwrap_or(UNKNOWN_TYPE), ""),
        };
        let original = first.attribute(fragments::ORIGINAL_FILENAME);
        let own = first.attribute(FlowFile::FILENAME).filter(|_| flowfiles.len() == 1);
        let filename = format!("{}{extension}", own.or(original).unwrap_or(uuid(&common)));
        let (count, age) =
            (flowfiles.len().to_string(), now().saturating_sub(bin.began).to_string());
        let notes = [
            (FlowFile::FILENAME, &*filename),
            ("merge.bin.age", &age),
            ("merge.count", &count),
            ("merge.reason", reason.name()),
            (FlowFile::MIME_TYPE, media_type),
        ];
        let unique = unique_attributes(if *keeps_unique { flowfiles } else { &[] });
        let changes: Vec<_> =
            unique.chain(notes.map(|(name, value)| (name, Some(value)))).collect();
        session.change_attributes(&mut merged, &changes).map(|()| merged)
    }
}
