//! The pages in `docs/processors`, made from the descriptors of this program's extensions.
//! `cargo xtask docs` writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use stoplog_api::{
    Activation, ExtensionRegistry, ProcessorDescriptor, Properties, PropertyDescriptor,
    PropertyKind,
};

const NOTICE: &str = "<!-- Made from the descriptors by `cargo xtask docs`. -->";
const INDEX: &str = "README.md";

fn code(text: &str) -> String {
    match text.replace('|', "\\|").replace('\n', "\\n") {
        text if text.is_empty() => "empty".to_owned(),
        text if text.contains('`') => format!("`` {text} ``"),
        text => format!("`{text}`"),
    }
}

fn codes(texts: &[&str]) -> String {
    texts.iter().map(|text| code(text)).collect::<Vec<_>>().join(", ")
}

fn link(type_name: &str) -> String {
    let name = ExtensionRegistry::short_name(type_name);
    format!("[{name}]({name}.md)")
}

fn values(property: &PropertyDescriptor, registry: &ExtensionRegistry) -> String {
    let providers = |interface| {
        let services = registry.services().iter().filter(|it| it.provides.contains(&interface));
        services.map(|service| link(service.type_name)).collect::<Vec<_>>().join(", ")
    };
    let kind = match property.kind {
        PropertyKind::Boolean => codes(&["true", "false"]),
        PropertyKind::Integer(least, most) if most >= i32::MAX.into() => format!("{least} or more"),
        PropertyKind::Integer(least, most) => format!("{least} to {most}"),
        PropertyKind::DataSize => "A size".to_owned(),
        PropertyKind::TimePeriod => "A period".to_owned(),
        PropertyKind::Regex => "A regular expression".to_owned(),
        PropertyKind::OneOf(allowed) => codes(allowed),
        PropertyKind::Service(interface) => providers(interface),
        PropertyKind::PortOf(interface) => format!("The port of {}", providers(interface)),
        _ => "Text".to_owned(),
    };
    let notes = [(property.expressions, "; expressions"), (property.sensitive, "; sensitive")];
    notes.iter().filter(|(applies, _)| *applies).fold(kind, |text, (_, note)| text + note)
}

/// Nothing, if there are no rows.
fn table(title: &str, columns: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    let head =
        format!("\n## {title}\n\n| {} |\n|{}\n", columns.join(" | "), "---|".repeat(columns.len()));
    if rows.is_empty() { rows } else { head + &rows }
}

fn prose(text: &str) -> String {
    text.replace('|', "\\|")
}

fn properties(all: Properties, registry: &ExtensionRegistry) -> String {
    let named = |property: &PropertyDescriptor| match property.former_names {
        [] => code(property.name),
        former => format!("{}, formerly {}", code(property.name), codes(former)),
    };
    let is_supported = |it: &&PropertyDescriptor| !matches!(it.kind, PropertyKind::Unsupported(_));
    let declared = all.declared.iter().filter(is_supported).map(|it| {
        let unset = || if it.required { "Required" } else { "" }.to_owned();
        vec![
            named(it),
            it.default.map_or_else(unset, code),
            values(it, registry),
            prose(it.description),
        ]
    });
    let added = all.dynamic.map(|it| {
        vec![
            "Any other name".to_owned(),
            String::new(),
            values(&all.added(), registry),
            prose(it.description),
        ]
    });
    let unsupported = all.declared.iter().filter_map(|it| match it.kind {
        PropertyKind::Unsupported(why) => {
            Some(vec![named(it), it.default.map_or("Unset".to_owned(), code), prose(why)])
        }
        _ => None,
    });
    table("Properties", &["Name", "Default", "Value", "Meaning"], declared.chain(added))
        + &table("Unsupported properties", &["Name", "Must be", "Because"], unsupported)
}

fn relationships(processor: &ProcessorDescriptor) -> String {
    const ADDED: &str = "an added property's name";
    let set: &[_] = if processor.properties.dynamic.is_some() { &[(ADDED, "")] } else { &[] };
    let rows = (processor.relationships)(set).into_iter().map(|it| {
        let name = if it.name == ADDED { "Each added property".to_owned() } else { code(&it.name) };
        vec![name, prose(it.description)]
    });
    table("Relationships with the default properties", &["Name", "Gets"], rows)
}

fn heading(type_name: &str, description: &str) -> String {
    let name = ExtensionRegistry::short_name(type_name);
    format!("{NOTICE}\n# {name}\n\n{description}\n\nIts full type is `{type_name}`.")
}

fn pages(registry: &ExtensionRegistry) -> BTreeMap<String, String> {
    let file = |type_name| format!("{}.md", ExtensionRegistry::short_name(type_name));
    let mut pages = BTreeMap::new();
    for processor in registry.processors() {
        let mut page = heading(processor.type_name, processor.description);
        let activation = match processor.activation {
            Activation::Input => "It needs an incoming connection",
            Activation::InputOrSchedule => "It runs on input or, if it has none, on its schedule",
            Activation::Poll | Activation::Generate => "It runs on its schedule and takes no input",
            Activation::Listen => "It runs on requests from outside and takes no input",
        };
        let tasks = if processor.serial { ", and has one task at a time" } else { "" };
        writeln!(page, "\n{activation}{tasks}.").unwrap();
        page += &(properties(processor.properties, registry) + &relationships(processor));
        pages.insert(file(processor.type_name), page);
    }
    for service in registry.services() {
        let page = heading(service.type_name, service.description) + "\n";
        pages.insert(file(service.type_name), page + &properties(service.properties, registry));
    }
    let list = |title, types: &mut dyn Iterator<Item = (&str, &str)>| {
        let rows: BTreeSet<_> = types.map(|(name, about)| vec![link(name), prose(about)]).collect();
        table(title, &["Type", "Does"], rows.into_iter())
    };
    let index = format!(
        "{NOTICE}\n# Properties and relationships\n\n\
         [Processors](../processors.md) gives their behaviour and limits.\n{}{}",
        list(
            "Processors",
            &mut registry.processors().iter().map(|it| (it.type_name, it.description))
        ),
        list(
            "Controller services",
            &mut registry.services().iter().map(|it| (it.type_name, it.description))
        ),
    );
    pages.insert(INDEX.to_owned(), index);
    pages
}

#[test]
fn the_reference_in_the_manual_is_the_programs() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/processors");
    let pages = pages(&crate::extensions());
    if std::env::var_os("UPDATE_EXPECT").is_some() {
        let _ = std::fs::remove_dir_all(&directory);
        std::fs::create_dir(&directory).unwrap();
        pages.iter().for_each(|(name, page)| std::fs::write(directory.join(name), page).unwrap());
    }
    let files = std::fs::read_dir(&directory)
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    let is_stale = |name: &String| {
        std::fs::read_to_string(directory.join(name)).ok().as_ref() != pages.get(name)
    };
    let stale: BTreeSet<_> = files.chain(pages.keys().cloned()).filter(is_stale).collect();
    assert!(stale.is_empty(), "run `cargo xtask docs`, as these are out of date: {stale:?}");
}
