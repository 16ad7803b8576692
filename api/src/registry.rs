use crate::{ProcessorDescriptor, ServiceDescriptor};

/// The types of processor and service that a program offers to its flows.
///
/// Each extension crate has a `register` function that adds its types.
#[derive(Clone, Default)]
pub struct ExtensionRegistry {
    processors: Vec<ProcessorDescriptor>,
    services: Vec<ServiceDescriptor>,
    /// Each with the present name.
    former_names: Vec<(&'static str, &'static str)>,
    /// Each with the short names of its types.
    features: Vec<(&'static str, &'static [&'static str])>,
}

impl ExtensionRegistry {
    /// Adds a type of processor, in place of any with the same full name.
    pub fn add_processor(&mut self, descriptor: ProcessorDescriptor) {
        self.processors.retain(|known| known.type_name != descriptor.type_name);
        self.processors.push(descriptor);
    }

    /// Adds a type of service, in place of any with the same full name.
    pub fn add_service(&mut self, descriptor: ServiceDescriptor) {
        self.services.retain(|known| known.type_name != descriptor.type_name);
        self.services.push(descriptor);
    }

    /// Lets flows use the full class name that a type had in an older NiFi.
    pub fn add_former_name(&mut self, former: &'static str, present: &'static str) {
        self.former_names.push((former, present));
    }

    /// Says that the types with these short names come with a feature of the program, which this
    /// build may lack.
    pub fn add_feature(&mut self, feature: &'static str, types: &'static [&'static str]) {
        self.features.push((feature, types));
    }

    /// The feature that a build needs for a type that this one does not have.
    pub fn missing_feature(&self, name: &str) -> Option<&'static str> {
        let short = Self::short_name(name);
        let is_here = self.processor(short).is_some() || self.service(short).is_some();
        self.features.iter().find(|(_, types)| !is_here && types.contains(&short)).map(|it| it.0)
    }

    fn present_name<'a>(&self, name: &'a str) -> &'a str {
        let renamed = self.former_names.iter().find(|(former, _)| Self::is_named(former, name));
        renamed.map_or(name, |(_, present)| present)
    }

    /// The type of processor with this full or short class name.
    pub fn processor(&self, name: &str) -> Option<&ProcessorDescriptor> {
        let name = self.present_name(name);
        self.processors.iter().find(|known| Self::is_named(known.type_name, name))
    }

    /// The type of service with this full or short class name.
    pub fn service(&self, name: &str) -> Option<&ServiceDescriptor> {
        let name = self.present_name(name);
        self.services.iter().find(|known| Self::is_named(known.type_name, name))
    }

    /// Every type of processor.
    pub fn processors(&self) -> &[ProcessorDescriptor] {
        &self.processors
    }

    /// Every type of service.
    pub fn services(&self) -> &[ServiceDescriptor] {
        &self.services
    }

    /// A class name without its package.
    pub fn short_name(type_name: &str) -> &str {
        type_name.rsplit('.').next().unwrap_or(type_name)
    }

    fn is_named(type_name: &str, name: &str) -> bool {
        type_name == name || Self::short_name(type_name) == name
    }
}

#[test]
fn a_type_that_is_left_out_names_its_feature() {
    let mut registry = ExtensionRegistry::default();
    registry.add_feature("s3", &["ListS3"]);
    let names = ["ListS3", "org.apache.nifi.processors.aws.s3.ListS3", "ListS4"];
    assert_eq!(names.map(|name| registry.missing_feature(name)), [Some("s3"), Some("s3"), None]);
}
