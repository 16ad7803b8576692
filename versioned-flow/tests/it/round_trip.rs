use fastrand::Rng;
use serde_json::json;
use stoplog_api::flow::{
    Bundle, Choice, Component, ConnectableComponent, FlowSnapshot, OtherFields, Position,
    VersionedConnection, VersionedControllerService, VersionedFunnel, VersionedLabel,
    VersionedParameter, VersionedParameterContext, VersionedPort, VersionedProcessGroup,
    VersionedProcessor,
};
use stoplog_api::{DataSize, TimePeriod};
use stoplog_versioned_flow::write_yaml;

use crate::{ORDERS, parse, read, types};

#[test]
fn written_yaml_is_short() {
    let flow = read(ORDERS).unwrap();
    let written = write_yaml(&flow, &types::registry());
    assert_eq!(read(&written).unwrap(), flow);
    insta::assert_snapshot!(written);
}

#[test]
fn any_flow_reads_back_the_same() {
    for seed in 0..400 {
        let flow = Maker(Rng::with_seed(seed)).flow();
        let written = write_yaml(&flow, &types::registry());
        assert_eq!(parse(&written), flow, "seed {seed}:\n{written}");
    }
}

/// Makes flows whose names clash with each other, with identifiers and with YAML's syntax. Every
/// field is spelt out, so that one added to the model cannot be forgotten in the format.
struct Maker(Rng);

impl Maker {
    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.0.usize(..from.len())].clone()
    }

    fn maybe<T>(&mut self, make: fn(&mut Self) -> T) -> Option<T> {
        self.0.bool().then(|| make(self))
    }

    fn some<T, C: FromIterator<T>>(&mut self, make: fn(&mut Self) -> T) -> C {
        (0..self.0.usize(..3)).map(|_| make(self)).collect()
    }

    fn text(&mut self) -> String {
        const PIECES: [&str; 30] = [
            "a", "007", "1.10", "no", "null", "~", "0x10", "true", " ", "\n", "\n\n", "\r\n", "\t",
            ": ", " #{p}", "- ", "'", "\"", "\\", "${x}", "[", "*", "!", "<<", "---", "é😀",
            "\u{1}", "\u{85}", "\u{2028}", "\u{feff}",
        ];
        (0..self.0.usize(..4)).map(|_| self.pick(&PIECES)).collect()
    }

    fn name(&mut self) -> String {
        self.maybe(Self::text).unwrap_or_else(|| self.pick(&["a", "b", "a/b", "id-3"]).to_owned())
    }

    fn choice<T: Choice>(&mut self) -> T {
        self.pick(T::ALL)
    }

    fn count(&mut self) -> u64 {
        self.0.u64(..) >> self.0.u32(..64)
    }

    fn size(&mut self) -> DataSize {
        DataSize::from_bytes(self.count())
    }

    fn period(&mut self) -> TimePeriod {
        TimePeriod::from_millis(self.count())
    }

    fn number(&mut self) -> f64 {
        let any = self.0.f64() * 1e3;
        self.pick(&[0.0, -12.0, 1e300, 1e-9, any])
    }

    fn position(&mut self) -> Position {
        Position { x: self.number(), y: self.number() }
    }

    fn bundle(&mut self) -> Bundle {
        Bundle { group: self.text(), artifact: self.text(), version: self.text() }
    }

    fn other(&mut self) -> OtherFields {
        self.some(|m| (m.text(), json!([m.text(), m.count(), -1, {"k": m.number()}, null, true])))
    }

    fn component(&mut self, identifier: String, group: String, known: &[Component]) -> Component {
        let (group_identifier, name, comments) = (group, self.name(), self.text());
        let (position, other) = (self.maybe(Self::position), self.other());
        let mut of_kind = |keep: fn(&&Component) -> bool| {
            self.0.choice(Vec::from_iter(known.iter().filter(keep)))
        };
        let service = of_kind(|it| matches!(it, Component::Service(_)));
        let ends =
            [(); 2].map(|()| of_kind(|it| it.as_end().is_some()).and_then(Component::as_end));
        let [source, destination] = ends.map(|end| {
            end.unwrap_or(ConnectableComponent { id: "gone".into(), ..Default::default() })
        });
        let mut properties: Vec<_> = self.some(|m| (m.text(), m.text()));
        properties.extend(service.map(|it| ("Keys".to_owned(), it.identifier().to_owned())));
        let properties = properties.into_iter().collect();
        match if known.is_empty() { 0 } else { self.0.u8(..9) } {
            0 => Component::Group(VersionedProcessGroup {
                identifier,
                name,
                comments,
                position,
                other,
                group_identifier: (!known.is_empty()).then_some(group_identifier),
                parameter_context_name: self.maybe(Self::text),
                default_back_pressure_object_threshold: self.maybe(Self::count),
                default_back_pressure_data_size_threshold: self.maybe(Self::size),
                default_flow_file_expiration: self.maybe(Self::period),
                default_metadata_heap_swap_budget: self.maybe(Self::size),
                storage_quota: self.maybe(Self::size),
                provenance_retention: self.maybe(Self::period),
                variables: Vec::into_iter(self.some(|m| (m.text(), m.text()))).collect(),
                ..Default::default()
            }),
            1 => Component::Service(VersionedControllerService {
                identifier,
                group_identifier,
                name,
                comments,
                properties,
                other,
                type_name: self.pick(&["org.example.FileKeys", "com.other.FileKeys"]).to_owned(),
                bundle: self.maybe(Self::bundle),
                annotation_data: self.maybe(Self::text),
                sensitive_dynamic_property_names: self.some(Self::text),
                scheduled_state: self.choice(),
                bulletin_level: self.choice(),
            }),
            2 => Component::Processor(VersionedProcessor {
                identifier,
                group_identifier,
                name,
                comments,
                position,
                properties,
                other,
                type_name: self.pick(&["org.example.Listen", "com.other.Listen", ""]).to_owned(),
                bundle: self.maybe(Self::bundle),
                annotation_data: self.maybe(Self::text),
                sensitive_dynamic_property_names: self.some(Self::text),
                scheduled_state: self.choice(),
                bulletin_level: self.choice(),
                scheduling_strategy: self.choice(),
                scheduling_period: self.text(),
                execution_node: self.choice(),
                concurrently_schedulable_task_count: self.0.u32(..3),
                penalty_duration: self.period(),
                yield_duration: self.period(),
                run_duration_millis: self.count(),
                auto_terminated_relationships: self.some(Self::text),
                retried_relationships: self.some(Self::text),
                retry_count: self.0.u32(9..12),
                backoff_mechanism: self.choice(),
                max_backoff_period: self.period(),
            }),
            kind @ (3 | 4) => {
                let wrap = if kind == 3 { Component::InputPort } else { Component::OutputPort };
                wrap(VersionedPort {
                    identifier,
                    group_identifier,
                    name,
                    comments,
                    position,
                    other,
                    scheduled_state: self.choice(),
                    concurrently_schedulable_task_count: self.0.u32(..3),
                })
            }
            5 => Component::Funnel(VersionedFunnel {
                identifier,
                group_identifier,
                name,
                comments,
                position,
                other,
            }),
            6 => Component::Label(VersionedLabel {
                identifier,
                group_identifier,
                name,
                comments,
                position,
                other,
                label: self.text(),
                width: self.maybe(Self::number),
                height: self.maybe(Self::number),
                z_index: self.0.i64(-1..2),
            }),
            _ => Component::Connection(VersionedConnection {
                identifier,
                group_identifier,
                name,
                comments,
                source,
                destination,
                other,
                selected_relationships: self.some(|m| m.text() + "r"),
                back_pressure_object_threshold: self.maybe(Self::count),
                back_pressure_data_size_threshold: self.maybe(Self::size),
                flow_file_expiration: self.maybe(Self::period),
                metadata_heap_swap_budget: self.maybe(Self::size),
                prioritizers: self.some(Self::choice),
                load_balance_strategy: self.choice(),
                partitioning_attribute: self.maybe(Self::text),
                load_balance_compression: self.choice(),
                bends: self.some(Self::position),
                label_index: self.maybe(|m| m.0.i64(0..2)),
                z_index: self.0.i64(-1..2),
            }),
        }
    }

    fn parameter_context(&mut self) -> (String, VersionedParameterContext) {
        let context = VersionedParameterContext {
            name: self.name(),
            description: self.text(),
            parameters: self.some(|m| VersionedParameter {
                name: m.text(),
                description: m.text(),
                sensitive: m.0.bool(),
                value: m.maybe(Self::text),
                from_environment: m.maybe(Self::text),
                from_file: m.maybe(Self::text),
                other: m.other(),
            }),
            inherited_parameter_contexts: self.some(Self::text),
            other: self.other(),
        };
        (self.name(), context)
    }

    fn flow(&mut self) -> FlowSnapshot {
        let mut components = Vec::<Component>::new();
        for n in 0..self.0.usize(1..30) {
            let groups = components.iter().filter(|it| matches!(it, Component::Group(_)));
            let group = self.0.choice(Vec::from_iter(groups)).map_or("", Component::identifier);
            components.push(self.component(format!("id-{n}"), group.to_owned(), &components));
        }
        FlowSnapshot {
            flow_contents: FlowSnapshot::from_components(components).unwrap().flow_contents,
            parameter_contexts: self.some(Self::parameter_context),
            other: self.other(),
        }
    }
}
