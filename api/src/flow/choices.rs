//! The fields whose value is one of a few names.

use std::fmt;
use std::str::FromStr;

use crate::ExtensionRegistry;
use crate::text::serde_as_text;

/// An enum whose values have fixed names in a flow.
pub trait Choice: Copy + 'static {
    /// Every value.
    const ALL: &'static [Self];

    /// NiFi's name for the value.
    fn as_str(self) -> &'static str;

    /// The name without its package, where it is a class name.
    fn short_name(self) -> &'static str {
        ExtensionRegistry::short_name(self.as_str())
    }

    /// The value with this full or short name, in any case.
    fn named(name: &str) -> Result<Self, UnknownChoice> {
        let is = |known: &str| known.eq_ignore_ascii_case(name.trim());
        let found = Self::ALL.iter().find(|value| is(value.as_str()) || is(value.short_name()));
        found.copied().ok_or_else(|| UnknownChoice {
            name: name.to_owned(),
            known: Self::ALL.iter().map(|value| value.short_name()).collect(),
        })
    }
}

/// A name that no value of a [`Choice`] has.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not one of {}", known.join(", "))]
pub struct UnknownChoice {
    name: String,
    known: Vec<&'static str>,
}

macro_rules! choices {
    ($($(#[$about:meta])* $choice:ident { $($(#[$meta:meta])* $value:ident = $name:literal,)+ })+) => {$(
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $choice {
            $($(#[$meta])* $value,)+
        }

        impl Choice for $choice {
            const ALL: &'static [Self] = &[$(Self::$value),+];

            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$value => $name,)+
                }
            }
        }

        impl fmt::Display for $choice {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $choice {
            type Err = UnknownChoice;

            fn from_str(name: &str) -> Result<Self, UnknownChoice> {
                Self::named(name)
            }
        }

        serde_as_text!($choice);
    )+};
}

choices! {
    /// Whether a component may run.
    #[derive(Default)]
    ScheduledState {
        /// It may be started.
        #[default]
        Enabled = "ENABLED",
        /// It may not be started, and needs no valid configuration.
        Disabled = "DISABLED",
        /// It has been started.
        Running = "RUNNING",
    }

    /// What a processor's scheduling period means.
    #[derive(Default)]
    SchedulingStrategy {
        /// The pause between two runs.
        #[default]
        TimerDriven = "TIMER_DRIVEN",
        /// A CRON expression, in local time.
        CronDriven = "CRON_DRIVEN",
        /// Nothing: the processor runs when FlowFiles arrive. Only NiFi 1.x writes this.
        EventDriven = "EVENT_DRIVEN",
    }

    /// Which nodes of a cluster run a processor.
    #[derive(Default)]
    ExecutionNode {
        /// Every node.
        #[default]
        All = "ALL",
        /// The primary node alone.
        Primary = "PRIMARY",
    }

    /// What waits before a FlowFile is retried.
    #[derive(Default)]
    BackoffMechanism {
        /// That FlowFile; others go ahead of it.
        #[default]
        PenalizeFlowFile = "PENALIZE_FLOWFILE",
        /// The whole processor.
        YieldProcessor = "YIELD_PROCESSOR",
    }

    /// The least serious message that becomes a bulletin.
    #[derive(Default)]
    #[allow(missing_docs)]
    BulletinLevel {
        Trace = "TRACE",
        Debug = "DEBUG",
        Info = "INFO",
        #[default]
        Warn = "WARN",
        Error = "ERROR",
        Fatal = "FATAL",
        None = "NONE",
    }

    /// One rule for the order of a queue.
    Prioritizer {
        /// The FlowFile that joined the queue first.
        FirstInFirstOut = "org.apache.nifi.prioritizer.FirstInFirstOutPrioritizer",
        /// The FlowFile whose lineage began first.
        OldestFlowFileFirst = "org.apache.nifi.prioritizer.OldestFlowFileFirstPrioritizer",
        /// The FlowFile whose lineage began last.
        NewestFlowFileFirst = "org.apache.nifi.prioritizer.NewestFlowFileFirstPrioritizer",
        /// The FlowFile with the lowest `priority` attribute.
        PriorityAttribute = "org.apache.nifi.prioritizer.PriorityAttributePrioritizer",
    }

    /// How a connection spreads FlowFiles over a cluster.
    #[derive(Default)]
    LoadBalanceStrategy {
        /// Each stays on its node.
        #[default]
        DoNotLoadBalance = "DO_NOT_LOAD_BALANCE",
        /// Those with the same value of an attribute go to the same node.
        PartitionByAttribute = "PARTITION_BY_ATTRIBUTE",
        /// The nodes take turns.
        RoundRobin = "ROUND_ROBIN",
        /// All go to one node.
        SingleNode = "SINGLE_NODE",
    }

    /// What is compressed on the way to another node.
    #[derive(Default)]
    #[allow(missing_docs)]
    LoadBalanceCompression {
        #[default]
        DoNotCompress = "DO_NOT_COMPRESS",
        CompressAttributesOnly = "COMPRESS_ATTRIBUTES_ONLY",
        CompressAttributesAndContent = "COMPRESS_ATTRIBUTES_AND_CONTENT",
    }

    /// What is at one end of a connection.
    #[derive(Default)]
    #[allow(missing_docs)]
    ConnectableType {
        #[default]
        Processor = "PROCESSOR",
        Funnel = "FUNNEL",
        InputPort = "INPUT_PORT",
        OutputPort = "OUTPUT_PORT",
        RemoteInputPort = "REMOTE_INPUT_PORT",
        RemoteOutputPort = "REMOTE_OUTPUT_PORT",
    }
}
