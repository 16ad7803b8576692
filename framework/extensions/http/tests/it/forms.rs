use crate::*;

pub(crate) const FORM: &str =
    "Content-Type: Multipart/Form-Data; charset=utf-8; boundary=\"cut\"\r\n";

pub(crate) fn form(file: &[u8]) -> Vec<u8> {
    let start = "preamble\r\n--cut\r\nContent-Disposition: form-data; name=note\r\n\r\n\r\n--cut\r\n\
                 Content-Disposition: form-data; filename=\"C:\\a;name=é.txt\"; name=\"file\"\r\nContent-Type: text/plain\r\n\r\n";
    [start.as_bytes(), file, b"\r\n--cut--\r\n"].concat()
}

#[test]
fn each_part_becomes_a_flowfile_wherever_the_blocks_end() {
    let listener = Listener::new(&[]);
    let edge = 65_536 - form(b"").len();
    for length in (edge - 3..edge + 25).chain([0, 500_000]) {
        let file = [&noise(length)[..], b"\r\n--cu"].concat();
        listener.post(FORM, &form(&file)).is(200, "");
        let [note, part] = &listener.take("success")[..] else { panic!() };
        assert!(note.content.is_empty() && part.content == file, "{length}");
        let names = [
            "name",
            "filename",
            "content.type",
            "fragments.sequence.number",
            "fragments.total.number",
        ];
        let found = names.map(|name| part.attribute(&format!("http.multipart.{name}")).unwrap());
        assert_eq!(found, ["file", "C:\\a;name=é.txt", "text/plain", "2", "2"]);
        assert_eq!(part.attribute("http.headers.multipart.content-type"), Some("text/plain"));
    }
}

#[test]
fn a_form_that_is_refused_leaves_no_part() {
    let (listener, whole) = (Listener::new(&[]), form(b"text"));
    listener.post(FORM, &whole[..whole.len() - 5]).is(400, "ends before its last boundary");
    listener.post("Content-Type: multipart/form-data\r\n", &whole).is(400, "no boundary");
    listener.post(FORM, b"--cut--").is(400, "no parts");
    listener
        .post(FORM, format!("--cut\r\nName: {}", "x".repeat(100_000)).as_bytes())
        .is(400, "over 8192 bytes");
    listener
        .post(FORM, ("--cut\r\n\r\nx\r\n".repeat(1001) + "--cut--").as_bytes())
        .is(413, "more than 1000 parts");
    listener
        .post(&format!("{FORM}{GZIP}"), &gzip(&form(&vec![0; 2 << 20])))
        .is(413, "Multipart Request Max Size");
    listener.assert_nothing_is_left();
}
