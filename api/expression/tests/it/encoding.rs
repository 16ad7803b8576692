//! Escapes, encodings, hashes and URIs.

use crate::{check, run};

const TEXT: &[(&str, &str)] = &[("t", "<a/> \"é\" & 'α'€"), ("control", "\u{1}\t\u{80}😀")];

#[test]
fn escapes() {
    check(
        TEXT,
        r#"${t:escapeJson()} => <a\/> \"\u00E9\" & '\u03B1'\u20AC
        ${control:escapeJson()} => \u0001\t\u0080\uD83D\uDE00
        ${t:escapeXml()} => &lt;a/&gt; &quot;é&quot; &amp; &apos;α&apos;€
        ${control:escapeXml():replace('\t', '_')} => _&#128;😀
        ${t:escapeHtml3()} => &lt;a/&gt; &quot;&eacute;&quot; &amp; 'α'€
        ${t:escapeHtml4()} => &lt;a/&gt; &quot;&eacute;&quot; &amp; '&alpha;'&euro;
        ${t:escapeCsv()} ${literal('a b'):escapeCsv()} => "<a/> ""é"" & 'α'€" a b
        ${literal('&#65;&#x42;&euro;&amp &nope;'):unescapeHtml3()} => AB&euro;&amp &nope;
        ${t:urlEncode()} => %3Ca%2F%3E+%22%C3%A9%22+%26+%27%CE%B1%27%E2%82%AC
        ${literal('5%'):urlDecode()} !! without two hex digits
        ${literal('é'):base64Encode()} ${literal('w6k'):base64Decode()} => w6k= é
        ${t:base64Decode()} !! is not Base64"#,
    );
}

#[test]
fn each_escape_is_undone() {
    let escapes =
        ["Json", "Xml", "Csv", "Html3", "Html4"].map(|it| format!("escape{it}():unescape{it}()"));
    let encodings = ["url", "base64"].map(|it| format!("{it}Encode():{it}Decode()"));
    for calls in escapes.iter().chain(&encodings) {
        let text = "\\n \n+%41 &amp; \"\" 😀 〈 ÿ";
        assert_eq!(run(&format!("${{t:{calls}}}"), &[("t", text)]).unwrap(), text, "{calls}");
    }
}

#[test]
fn hashes_and_identifiers() {
    check(
        &[("t", "abc"), ("host", "www.example.com"), ("dns", "6ba7b810-9dad-11d1-80b4-00c04fd430c8")],
        "${t:hash('MD5')} => 900150983cd24fb0d6963f7d28e17f72
        ${t:hash('sha1')} => a9993e364706816aba3e25717850c26c9cd0d89d
        ${t:hash('SHA-256'):substring(0, 16)} ${t:hash('SHA3-256'):substring(0, 16)} => ba7816bf8f01cfea 3a985da74fe225b2
        ${t:hash('CRC')} !! is not one of MD2, MD5
        ${host:UUID3(${dns})} => 5df41881-3aed-3515-88a7-2f4a814cf09e
        ${host:UUID5(${dns})} => 2ed6657d-e927-568b-95e1-2665a8aea6a2
        ${host:UUID5(${t})} !! is not a UUID
        ${UUID():matches('\\p{XDigit}{8}-.{4}-4.{3}-.{4}-.{12}')} ${UUID():equals(${UUID()})} => true false",
    );
}

#[test]
fn uris() {
    check(
        &[],
        "${getUri('https', 'a@b', 'example.com', 8443, '/x y/é', 'q=1#2', 'f')} => https://a%40b@example.com:8443/x%20y/é?q=1%232#f
        ${getUri('http', null, '::1', -1, '', null, null)} => http://[::1]
        ${getUri('http', null, 'example.com/x', -1, '', null, null)} !! is not a valid host
        ${getUri('http', null, 'example.com', -1, '.org', null, null)} !! is not a valid absolute path",
    );
}
