//! The processors and services that this build has, and the features that bring the others.

use stoplog_api::ExtensionRegistry;

type Register = fn(&mut ExtensionRegistry);

/// Each feature's name, its types, and their registration if this build has them.
macro_rules! features {
    ($($name:literal $krate:ident: $($types:ident)*;)*) => {
        [$(($name, &[$(stringify!($types)),*], cfg_select! {
            feature = $name => Some($krate::register),
            _ => None,
        })),*]
    };
}

const FEATURES: [(&str, &[&str], Option<Register>); 10] = features! {
    "standard" stoplog_standard: ControlRate DetectDuplicate DuplicateFlowFile ExecuteStreamCommand
        FetchDistributedMapCache FetchFile GenerateFlowFile GetFile ListFile LogAttribute LogMessage
        LookupAttribute MapCacheClientService MapCacheServer Notify PutDistributedMapCache PutFile
        RetryFlowFile RouteOnAttribute SimpleKeyValueLookupService TailFile UpdateAttribute Wait;
    "text" stoplog_text: ExtractText ReplaceText RouteOnContent RouteText SplitText;
    "json" stoplog_json: AttributesToJSON EvaluateJsonPath JoltTransformJSON SplitJson;
    "archive" stoplog_archive: CompressContent CryptographicHashContent IdentifyMimeType
        MergeContent UnpackContent;
    "record" stoplog_record: AvroReader AvroRecordSetWriter AvroSchemaRegistry CSVReader
        CSVRecordSetWriter ConvertRecord JsonRecordSetWriter JsonTreeReader MergeRecord QueryRecord
        SplitRecord UpdateRecord;
    "http" stoplog_http: HandleHttpRequest HandleHttpResponse InvokeHTTP ListenHTTP
        StandardHttpContextMap StandardRestrictedSSLContextService StandardSSLContextService;
    "file-transfer" stoplog_file_transfer: FetchFTP FetchSFTP GetFTP GetSFTP ListFTP ListSFTP PutFTP
        PutSFTP;
    "s3" stoplog_s3: AWSCredentialsProviderControllerService FetchS3Object ListS3 PutS3Object;
    "database" stoplog_database: DBCPConnectionPool ExecuteSQL ExecuteSQLRecord
        HikariCPConnectionPool PutDatabaseRecord PutSQL;
    "kafka" stoplog_kafka: ConsumeKafka ConsumeKafkaRecord_2_6 ConsumeKafka_2_6
        Kafka3ConnectionService PublishKafka PublishKafkaRecord_2_6 PublishKafka_2_6;
};

pub(crate) fn extensions() -> ExtensionRegistry {
    let mut registry = ExtensionRegistry::default();
    for (feature, types, register) in FEATURES {
        match register {
            Some(register) => register(&mut registry),
            None => registry.add_feature(feature, types),
        }
    }
    registry
}

#[test]
fn each_feature_lists_the_types_of_its_crate() {
    for (feature, types, register) in FEATURES {
        let Some(register) = register else { continue };
        let mut registry = ExtensionRegistry::default();
        register(&mut registry);
        let processors = registry.processors().iter().map(|it| it.type_name);
        let services = registry.services().iter().map(|it| it.type_name);
        let mut names =
            Vec::from_iter(processors.chain(services).map(ExtensionRegistry::short_name));
        names.sort_unstable();
        assert_eq!(names, types, "{feature}");
    }
}
