//! The types that come with each connector's feature, so that a build without it can name it.

use stoplog_api::ExtensionRegistry;

const FILE_TRANSFER: &[&str] =
    &["GetSFTP", "ListSFTP", "FetchSFTP", "PutSFTP", "GetFTP", "ListFTP", "FetchFTP", "PutFTP"];
const S3: &[&str] =
    &["PutS3Object", "ListS3", "FetchS3Object", "AWSCredentialsProviderControllerService"];

pub(crate) fn name_features(registry: &mut ExtensionRegistry) {
    registry.add_feature("file-transfer", FILE_TRANSFER);
    registry.add_feature("s3", S3);
}

#[test]
#[cfg(all(feature = "file-transfer", feature = "s3"))]
fn each_list_has_the_types_of_its_crate() {
    let types_of = |register: fn(&mut ExtensionRegistry)| {
        let mut registry = ExtensionRegistry::default();
        register(&mut registry);
        let processors = registry.processors().iter().map(|it| it.type_name);
        let services = registry.services().iter().map(|it| it.type_name);
        Vec::from_iter(processors.chain(services).map(ExtensionRegistry::short_name))
    };
    assert_eq!(types_of(stoplog_file_transfer::register), FILE_TRANSFER);
    assert_eq!(types_of(stoplog_s3::register), S3);
}
