//! The fields of NiFi's that the flow model does not name.

use stoplog_api::flow::ComponentKind;

/// Holds them in YAML, so that a misspelt field is still a mistake.
pub(crate) const OTHER: &str = "otherFields";
pub(crate) const REMOTE_GROUPS: &str = "remoteProcessGroups";
pub(crate) const COORDINATES: &str = "versionedFlowCoordinates";

// These four are Stoplog's. They keep what reading has had to change, for writing to put back.
/// The identifier that a component shares with its copies in other groups.
pub(super) const SHARED_IDENTIFIER: &str = "sharedIdentifier";
/// Fields whose values the model cannot hold.
pub(crate) const UNSUPPORTED: &str = "unsupported";
/// On a group whose contents are in a registry.
pub(crate) const POINTER_ONLY: &str = "contentsInRegistry";
/// On a service in JSON, since NiFi's exports call every service disabled.
pub(super) const KEEP_DISABLED: &str = "keepDisabled";

/// Those that repeat what is known otherwise, or are about one installation of NiFi.
pub(super) const NOISE: [&str; 8] = [
    "componentType",
    "controllerServiceApis",
    "encodingVersion",
    "flowEncodingVersion",
    "groupIdentifier",
    "instanceIdentifier",
    "latest",
    "propertyDescriptors",
];

/// The coordinates of a type whose archive is not known. NiFi then finds the one that has it.
pub(super) const NO_BUNDLE: [(&str, &str); 3] =
    [("group", "default"), ("artifact", "unknown"), ("version", "unversioned")];

/// Names and values, in JSON, that reading leaves out and writing puts in.
pub(super) type Defaults = &'static [(&'static str, &'static str)];

pub(super) const ENVELOPE_DEFAULTS: Defaults =
    &[("externalControllerServices", "{}"), ("parameterProviders", "{}")];
pub(super) const PARAMETER_DEFAULTS: Defaults = &[("provided", "false")];

pub(super) fn defaults(kind: ComponentKind) -> Defaults {
    match kind {
        ComponentKind::Group => &[
            ("executionEngine", r#""INHERITED""#),
            ("flowFileConcurrency", r#""UNBOUNDED""#),
            ("flowFileOutboundPolicy", r#""STREAM_WHEN_AVAILABLE""#),
            ("maxConcurrentTasks", "1"),
            (REMOTE_GROUPS, "[]"),
            ("scheduledState", r#""ENABLED""#),
            ("statelessFlowTimeout", r#""1 min""#),
        ],
        ComponentKind::InputPort => &[
            ("allowRemoteAccess", "false"),
            ("portFunction", r#""STANDARD""#),
            ("type", r#""INPUT_PORT""#),
        ],
        ComponentKind::OutputPort => &[
            ("allowRemoteAccess", "false"),
            ("portFunction", r#""STANDARD""#),
            ("type", r#""OUTPUT_PORT""#),
        ],
        ComponentKind::Processor | ComponentKind::Label => &[("style", "{}")],
        ComponentKind::Connection => &[("labelIndex", "0")],
        ComponentKind::Service | ComponentKind::Funnel => &[],
    }
}

/// Whether a field is one that either changes nothing about a run, or is reported when it would.
/// Empty, it means the same as absent.
pub(crate) fn is_recognized(field: &str) -> bool {
    const RECOGNIZED: &[&str] = &[
        COORDINATES,
        POINTER_ONLY,
        REMOTE_GROUPS,
        SHARED_IDENTIFIER,
        UNSUPPORTED,
        "allowRemoteAccess",
        "bucket",
        "connectors",
        "controllerServices",
        "executionEngine",
        "externalControllerServiceReferences",
        "externalControllerServices",
        "flow",
        "flowAnalysisRules",
        "flowFileConcurrency",
        "flowFileOutboundPolicy",
        "logFileSuffix",
        "maxConcurrentTasks",
        "maxEventDrivenThreadCount",
        "maxTimerDrivenThreadCount",
        "parameterProviders",
        "portFunction",
        "position",
        "referencedAssets",
        "registries",
        "reportingTasks",
        "scheduledState",
        "snapshotMetadata",
        "statelessFlowTimeout",
        "style",
        "templates",
    ];
    RECOGNIZED.contains(&field)
}
