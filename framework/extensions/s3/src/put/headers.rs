//! What PutS3Object stores with an object.

use http::HeaderMap;
use stoplog_api::PropertyKind::OneOf;
use stoplog_api::{FlowFile, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::property::{choice, flag, template, with_default};
use stoplog_kit::{Context, Value, evaluate};

use crate::batch::{Attributes, add};
use crate::bucket::add_header;
use crate::client::{escape, form};

const CONTENT_TYPE: Property = template("Content Type", "The object's media type.");
const CACHE_CONTROL: Property = template("Cache Control", "Its `Cache-Control`.");
const DISPOSITION: Property = Property::new(
    "Content Disposition",
    OneOf(&["inline", "attachment"]),
    "Its `Content-Disposition`. Without one, that holds the `filename`, for FetchS3Object.",
);
/// S3's names, and then NiFi's former ones for the first of them.
const CLASSES: &[&str] = &[
    "STANDARD",
    "REDUCED_REDUNDANCY",
    "GLACIER",
    "STANDARD_IA",
    "ONEZONE_IA",
    "INTELLIGENT_TIERING",
    "DEEP_ARCHIVE",
    "OUTPOSTS",
    "GLACIER_IR",
    "SNOW",
    "EXPRESS_ONEZONE",
    "Standard",
    "ReducedRedundancy",
    "Glacier",
    "StandardInfrequentAccess",
    "OneZoneInfrequentAccess",
    "IntelligentTiering",
    "DeepArchive",
    "Outposts",
    "GlacierInstantRetrieval",
    "Snow",
];
const PRESENT_CLASSES: usize = 11;
const CLASS: Property = choice("Storage Class", CLASSES, "Its storage class.");
const ENCRYPTION: Property = with_default(
    "Server Side Encryption",
    OneOf(&["None", "AES256"]),
    "None",
    "With `None`, the bucket decides.",
)
.formerly(&["server-side-encryption"]);
const TAG_PREFIX: Property =
    template("Object Tags Prefix", "Attributes whose names begin with it become tags.")
        .formerly(&["s3-object-tags-prefix"]);
const STRIP_PREFIX: Property =
    flag("Remove Tag Prefix", false, "Whether the tags' names lose that prefix.")
        .formerly(&["s3-object-remove-tags-prefix"]);
const CANNED_ACL: Property =
    template("Canned ACL", "Like `BucketOwnerFullControl`. The following lists come before it.")
        .default("${s3.permissions.cannedacl}")
        .formerly(&["canned-acl"]);
const CANNED_ACLS: &[&str] = &[
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
    "aws-exec-read",
];
const FULL_CONTROL: Property = template(
    "FullControl User List",
    "The ids or e-mail addresses of accounts, with commas between.",
)
.default("${s3.permissions.full.users}");
const READ: Property = template("Read Permission User List", "Those that may read the object.")
    .default("${s3.permissions.read.users}");
const READ_ACL: Property = template("Read ACL User List", "Those that may read its ACL.")
    .default("${s3.permissions.readacl.users}");
const WRITE_ACL: Property = template("Write ACL User List", "Those that may change it.")
    .default("${s3.permissions.writeacl.users}");
const GRANTS: [(Property, &str); 4] = [
    (FULL_CONTROL, "x-amz-grant-full-control"),
    (READ, "x-amz-grant-read"),
    (READ_ACL, "x-amz-grant-read-acp"),
    (WRITE_ACL, "x-amz-grant-write-acp"),
];

pub(super) const PROPERTIES: &[Property] = &[
    CONTENT_TYPE,
    CACHE_CONTROL,
    DISPOSITION,
    CLASS,
    ENCRYPTION,
    TAG_PREFIX,
    STRIP_PREFIX,
    CANNED_ACL,
    FULL_CONTROL,
    READ,
    READ_ACL,
    WRITE_ACL,
];

pub(super) struct Headers {
    /// Those of [`PROPERTIES`] that are set.
    values: Vec<(&'static str, Value)>,
    metadata: Vec<(String, Value)>,
}

impl Headers {
    pub(super) fn read(context: &Context) -> Self {
        let values = PROPERTIES.iter().filter_map(|it| Some((it.name, context.property(it.name)?)));
        Self { values: values.collect(), metadata: context.dynamic_properties() }
    }

    /// Empty if it is not set.
    fn text(&self, property: Property, flowfile: &FlowFile) -> Result<String, ProcessError> {
        let Some((name, value)) = self.values.iter().find(|it| it.0 == property.name) else {
            return Ok(String::new());
        };
        Ok(evaluate(name, value, Some(flowfile))?.trim().to_owned())
    }

    /// The headers, and the attributes that tell of them.
    pub(super) fn of(&self, flowfile: &FlowFile) -> Result<(HeaderMap, Attributes), ProcessError> {
        let (mut headers, mut attributes) = (HeaderMap::new(), Attributes::new());
        let name = escape(flowfile.attribute(FlowFile::FILENAME).unwrap_or_default()).to_string();
        let disposition = match &*self.text(DISPOSITION, flowfile)? {
            "attachment" => format!("attachment; filename=\"{name}\""),
            other => other.to_owned(),
        };
        let class = self.text(CLASS, flowfile)?;
        let class =
            CLASSES[CLASSES.iter().position(|it| *it == class).unwrap_or(0) % PRESENT_CLASSES];
        add_header(&mut headers, "content-disposition", &name)?;
        add_header(&mut headers, "content-type", "application/octet-stream")?;
        for (header, attribute, value) in [
            ("content-type", "s3.contenttype", &*self.text(CONTENT_TYPE, flowfile)?),
            ("cache-control", "s3.cachecontrol", &self.text(CACHE_CONTROL, flowfile)?),
            ("content-disposition", "s3.contentdisposition", &disposition),
            ("x-amz-storage-class", "s3.storeClass", class),
        ] {
            add_header(&mut headers, header, value)?;
            add(&mut attributes, attribute, Some(value).filter(|it| !it.is_empty()));
        }
        if self.text(ENCRYPTION, flowfile)? == "AES256" {
            add_header(&mut headers, "x-amz-server-side-encryption", "AES256")?;
        }
        let mut lines = Vec::new();
        for (name, value) in &self.metadata {
            let value = evaluate(name, value, Some(flowfile))?;
            add_header(&mut headers, &format!("x-amz-meta-{name}"), &value)?;
            lines.push(format!("{name}={value}"));
        }
        add(
            &mut attributes,
            "s3.usermetadata",
            Some(&*lines.join("\n")).filter(|it| !it.is_empty()),
        );
        add_header(&mut headers, "x-amz-tagging", &self.tags(flowfile)?)?;
        self.grant(flowfile, &mut headers)?;
        Ok((headers, attributes))
    }

    fn tags(&self, flowfile: &FlowFile) -> Result<String, ProcessError> {
        let prefix = self.text(TAG_PREFIX, flowfile)?;
        let skipped = if self.text(STRIP_PREFIX, flowfile)? == "true" { prefix.len() } else { 0 };
        let tags = flowfile
            .attributes
            .iter()
            .filter(|(name, _)| !prefix.is_empty() && name.starts_with(&prefix));
        Ok(form(&tags.map(|(name, value)| (&name[skipped..], value)).collect::<Vec<_>>()))
    }

    /// S3 takes lists of accounts or a canned ACL, but not both.
    fn grant(&self, flowfile: &FlowFile, headers: &mut HeaderMap) -> Result<(), ProcessError> {
        let before = headers.len();
        for (property, header) in GRANTS {
            let list = self.text(property, flowfile)?;
            if list.contains(['"', '=', '\\']) {
                return Err(ProcessError::property(
                    property.name,
                    "it may hold only ids and e-mail addresses",
                ));
            }
            let accounts = list.split(',').map(str::trim).filter(|it| !it.is_empty());
            let kind = |account: &str| if account.contains('@') { "emailAddress" } else { "id" };
            let grantees: Vec<_> = accounts.map(|it| format!("{}=\"{it}\"", kind(it))).collect();
            add_header(headers, header, &grantees.join(", "))?;
        }
        let canned = self.text(CANNED_ACL, flowfile)?;
        if headers.len() > before || canned.is_empty() {
            return Ok(());
        }
        let known = CANNED_ACLS
            .iter()
            .find(|it| it.replace('-', "").eq_ignore_ascii_case(&canned.replace('-', "")));
        let unknown =
            || ProcessError::property(CANNED_ACL.name, format!("there is no ACL '{canned}'"));
        add_header(headers, "x-amz-acl", known.ok_or_else(unknown)?)
    }
}
