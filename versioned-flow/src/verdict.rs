//! What the problems of a flow mean for its file: that nothing starts, or that a part is left out.

use std::collections::{BTreeSet, HashMap};

use stoplog_api::flow::{Component, FlowSnapshot, OtherFields, ScheduledState};
use stoplog_api::{Activation, ExtensionRegistry, PropertyKind};

use crate::diagnostics::{Report, Severity, Span, Subject};
use crate::index::{bundle_of, other_of, properties_of, type_of};
use crate::nifi::fields::{self, OTHER, REMOTE_GROUPS};
use crate::places::Places;
use crate::validate::{contents_are_absent, is_disabled};
use crate::wording::{Quoted, describe, is_about_spelling};
use crate::{Diagnostics, Format, Problem, Surroundings, validate};

/// The key among the places for what lies outside the root group. No component can have it.
pub(crate) const ENVELOPE: &str = "";

/// What a check of a flow file has found.
#[derive(Debug)]
pub struct Verdict {
    /// Everything that there is to say, which may be nothing.
    pub diagnostics: Diagnostics,
    /// The identifiers of the components that cannot start although the rest can.
    pub left_out: BTreeSet<String>,
}

pub(crate) struct Judge<'a> {
    pub components: &'a [Component],
    /// For what it has beside its components.
    pub envelope: &'a FlowSnapshot,
    pub places: &'a HashMap<String, Places>,
    pub registry: &'a ExtensionRegistry,
    pub format: Format,
    /// Whether every mistake is an error, and nothing else is reported.
    pub is_strict: bool,
}

impl Judge<'_> {
    /// Reports each problem at its place, and returns the components that are left out.
    pub(crate) fn report_problems(&self, report: &mut Report) -> BTreeSet<String> {
        let by_identifier: HashMap<_, _> =
            self.components.iter().map(|it| (it.identifier(), it)).collect();
        let already_reported = report.places().clone();
        let mut left_out = BTreeSet::new();
        for problem in validate(self.components, &Surroundings::of(self.envelope), self.registry) {
            let span = self.span(&problem.component, problem.field, problem.item.as_deref());
            let invalid = problem.invalidates().and_then(|it| by_identifier.get(it).copied());
            let severity = match invalid {
                _ if self.is_strict && !problem.is_mistake => continue,
                Some(invalid) if self.is_tolerated(&problem, invalid) => {
                    left_out.insert(invalid.identifier().to_owned());
                    Severity::Warning
                }
                _ => Severity::Error,
            };
            if !already_reported.contains(&span) {
                let component = invalid.or(by_identifier.get(&*problem.component).copied());
                let subject = Subject::new(component, problem.field, problem.item);
                report.say(severity, span, problem.message, problem.suggestion, Some(subject));
            }
        }
        left_out
    }

    /// Whether the rest of the flow may run. It may if the problem is not the typist's: it is
    /// something that Stoplog cannot do, or it came with a component from NiFi.
    fn is_tolerated(&self, problem: &Problem, invalid: &Component) -> bool {
        let is_unsupported = || match problem.field {
            "annotationData" => true,
            "type" => type_of(invalid).is_some_and(|name| !name.is_empty()),
            "properties" => (properties_of(invalid, self.registry))
                .and_then(|(_, known)| known?.find(problem.item.as_deref()?))
                .is_some_and(|property| matches!(property.kind, PropertyKind::Unsupported(_))),
            _ => false,
        };
        match self.format {
            _ if self.is_strict => false,
            _ if !problem.is_mistake => true,
            Format::Yaml if problem.suggestion.as_deref().is_some_and(is_about_spelling) => false,
            Format::Yaml => bundle_of(invalid).is_some() || is_unsupported(),
            _ => true,
        }
    }

    fn span(&self, component: &str, field: &str, item: Option<&str>) -> Span {
        self.places.get(component).map_or_else(Span::default, |places| places.find(field, item))
    }

    /// Names what has no effect or another effect than in NiFi, but makes no component invalid.
    pub(crate) fn report_remarks(&self, loopback: Option<&str>, report: &mut Report) {
        self.report_other_fields(None, &self.envelope.other, report);
        for component in self.components {
            self.report_other_fields(Some(component), other_of(component), report);
            if let Some(host) = loopback.filter(|_| self.is_imported_listener(component)) {
                let message = format!(
                    "{} will listen on {host}, which other machines cannot reach",
                    describe(component)
                );
                let help = "to listen on every address, as NiFi does, set \
                            stoplog.listen.host=0.0.0.0";
                self.note(component, "type", message, help, report);
            }
        }
        self.report_stopped(report);
        self.report_missing_secrets(report);
    }

    /// These are no problem yet, as the node may have them from an earlier file.
    fn report_missing_secrets(&self, report: &mut Report) {
        const FIELD: &str = "parameterContexts";
        for (context, it) in &self.envelope.parameter_contexts {
            let missing = it.parameters.iter().filter(|it| {
                it.sensitive && [&it.value, &it.from_environment, &it.from_file] == [&None; 3]
            });
            for parameter in missing {
                let (name, of) = (Quoted(&parameter.name), Quoted(context));
                let message = format!("the file has no value for the secret {name} of {of}");
                let help = "unless the node has it, give the parameter fromEnvironment or fromFile";
                let subject = Subject::new(None, FIELD, Some(context.clone()));
                let span = self.span(ENVELOPE, FIELD, None);
                report.say(Severity::Note, span, message, Some(help.to_owned()), Some(subject));
            }
        }
    }

    fn is_imported_listener(&self, component: &Component) -> bool {
        let Component::Processor(it) = component else { return false };
        let known = self.registry.processor(&it.type_name);
        (self.format != Format::Yaml || it.bundle.is_some())
            && !is_disabled(component)
            && known.is_some_and(|known| known.activation == Activation::Listen)
    }

    /// Only a `flow.json`, and what is converted from one, tells running from stopped.
    fn report_stopped(&self, report: &mut Report) {
        let in_state = |state| {
            self.components.iter().filter(move |component| match component {
                Component::Processor(it) => it.scheduled_state == state,
                _ => false,
            })
        };
        if self.format != Format::FlowJson && in_state(ScheduledState::Running).next().is_none() {
            return;
        }
        let mut stopped = in_state(ScheduledState::Enabled);
        let Some(first) = stopped.next() else { return };
        let others = match stopped.count() {
            0 => "was".to_owned(),
            more => format!("and {more} more were"),
        };
        let message = format!("{} {others} stopped in NiFi, and will start", describe(first));
        let help = "to keep one from running, set scheduledState: DISABLED";
        self.note(first, "scheduledState", message, help, report);
    }

    fn note(&self, on: &Component, field: &'static str, text: String, help: &str, to: &mut Report) {
        let (span, subject) =
            (self.span(on.identifier(), field, None), Subject::new(Some(on), field, None));
        to.say(Severity::Note, span, text, Some(help.to_owned()), Some(subject));
    }

    fn report_other_fields(&self, of: Option<&Component>, other: &OtherFields, to: &mut Report) {
        for (field, value) in other {
            let span = self.span(of.map_or(ENVELOPE, Component::identifier), OTHER, Some(field));
            let mut say = |severity, message, help: Option<&str>| {
                let subject = Subject::new(of, OTHER, Some(field.clone()));
                to.say(severity, span, message, help.map(str::to_owned), Some(subject));
            };
            let owner = || of.map_or_else(|| "the flow".to_owned(), describe);
            if let Some((noun, help)) = not_run(field) {
                let keyed = value.as_object().into_iter().flat_map(|items| items.values());
                for item in value.as_array().into_iter().flatten().chain(keyed) {
                    let mut names = ["name", "type"].iter().filter_map(|key| item[key].as_str());
                    let name = Quoted(names.find(|name| !name.is_empty()).unwrap_or_default());
                    say(Severity::Warning, format!("the {noun} {name} is not run"), help);
                }
            } else if field == fields::COORDINATES && of.is_some_and(contents_are_absent) {
                let message = format!("{} is kept in a registry, not in this file", owner());
                let help = "use NiFi's Download flow definition, which includes child groups";
                say(Severity::Warning, message, Some(help));
            } else if !fields::is_recognized(field) {
                let message = format!("the field {} of {} has no effect", Quoted(field), owner());
                say(Severity::Note, message, None);
            }
        }
    }
}

/// What a list of NiFi's holds, if those are things that run in NiFi but not here.
fn not_run(field: &str) -> Option<(&'static str, Option<&'static str>)> {
    const QUEUED: &str = "Site-to-Site is not supported; FlowFiles for its ports stay queued";
    const AS_EXPORTED: &str = "its parameters have only the values that are in this file";
    match field {
        REMOTE_GROUPS => Some(("remote process group", Some(QUEUED))),
        "reportingTasks" => Some(("reporting task", None)),
        "flowAnalysisRules" => Some(("flow analysis rule", None)),
        "controllerServices" => Some(("controller-level service", None)),
        "parameterProviders" => Some(("parameter provider", Some(AS_EXPORTED))),
        "connectors" => Some(("connector", None)),
        _ => None,
    }
}
