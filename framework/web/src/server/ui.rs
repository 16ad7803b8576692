//! The web UI's files, which `cargo xtask ui` builds. They hold nothing of the node's, so anyone
//! may have them, also by a link from another site.

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

/// The page runs and loads only these files, calls only this node, and makes no markup from text.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const FILES: [(&str, &str, &[u8]); 5] = [
    ("/nifi/", "text/html; charset=utf-8", include_bytes!("../../ui/dist/index.html")),
    ("/nifi/app.js", "text/javascript; charset=utf-8", include_bytes!("../../ui/dist/app.js")),
    ("/nifi/app.css", "text/css; charset=utf-8", include_bytes!("../../ui/dist/app.css")),
    ("/nifi/icon.svg", "image/svg+xml", include_bytes!("../../ui/dist/icon.svg")),
    (
        "/nifi/licenses.txt",
        "text/plain; charset=utf-8",
        include_bytes!("../../ui/dist/licenses.txt"),
    ),
];

pub(super) fn routes() -> Router {
    // Relative, so that it holds behind a proxy that adds a prefix.
    let to_page = get(async || Redirect::temporary("nifi/"));
    let router = Router::new().route("/", to_page.clone()).route("/nifi", to_page);
    FILES.into_iter().fold(router, |router, (path, media_type, bytes)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            // The names do not change with the program's version.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, bytes)))
    })
}
