//! JSON paths.

use stoplog_expression::{Json, JsonError, JsonPath};

use crate::check;

const DAM: &str = r#"{"name": "Weir \"2\"", "levels": [3, 1, 2.50], "gates": [
    {"id": "a", "open": true, "flow": 10, "tags": ["new", "steel"]},
    {"id": "B", "flow": 25, "tags": [], "note": null}]}"#;

#[test]
fn selection() {
    let document = Json::parse(DAM).unwrap();
    let cases = r#"$.name => "Weir \"2\""
        gates[-1]['id'] => "B"
        $.gates[0]['flow', 'id', 'none'] => {"flow":10,"id":"a"}
        $.gates[1].note => null
        $.levels[1:] => [1,2.5]
        $.levels[2,0,9] => [2.5,3]
        $.gates.*.open => [true]
        $..id => ["a","B"]
        $..none => []
        $.none[*] => not found
        $.levels[3] => not found
        $.name.first => not found
        $.gates[?(@.flow > 10 || @.id == 'z')].id => ["B"]
        $.gates[?(@.open && !(@.flow != '10'))].id => ["a"]
        $.gates[?(@.flow === '10')].id => []
        $.gates[?(@.open != true)].id => ["B"]
        $.gates[?(@.id =~ /b/i)].flow => [25]
        $.gates[?('steel' in @.tags)].id => ["a"]
        $.gates[?(@.id nin ['a'] && @.tags empty true)].id => ["B"]
        $..[?(@.tags anyof ['new'])].id => ["a"]
        $.levels[?(@ < $.levels[0])] => [1,2.5]
        $.gates.length() => 2
        $.gates[*].tags.length() => [2,0]
        $.levels.max() => 3.0
        $..flow.sum() => 35.0
        $.avg($.levels[0], 4) => 3.5
        $.gates.last().id => "B"
        $.gates[0].tags.concat('!') => "newsteel!"
        $.keys() => ["name","levels","gates"]"#;
    for (path, wanted) in cases.lines().map(|case| case.trim().split_once(" => ").unwrap()) {
        let found = JsonPath::new(path).unwrap().select(&document).unwrap();
        assert_eq!(found.map_or("not found".into(), |it| it.to_string()), wanted, "{path}");
    }
}

#[test]
fn functions() {
    check(
        &[("dam", DAM), ("j", r#"{"z":[1,2,3],"a":{"n":12345678901234567890123},"z":[4,5,6]}"#)],
        r#"${dam:jsonPath('$.name')} ${dam:jsonPath('$..open')} [${dam:jsonPath('$.none')}] => Weir "2" true []
        ${j:jsonPathDelete('$.z[0,2]')} => {"z":[5],"a":{"n":12345678901234567890123}}
        ${j:jsonPathDelete('$.a'):jsonPathSet('$.z[?(@ > 4)]', 0.5)} => {"z":[4,0.5,0.5]}
        ${j:jsonPathDelete('$..n'):jsonPathAdd('$.z', ${fileSize})} => {"z":[4,5,6,"0"],"a":{}}
        ${j:jsonPathPut('$', 'z', '"'):jsonPathPut('$', 'b', 1):jsonPathSet('$.a', true)} => {"z":"\"","a":true,"b":"1"}
        ${j:jsonPathSet('$.none', 1):jsonPath('$.z')} [${j:jsonPathAdd('$.a', 1)}] => [4,5,6] []
        ${dam:isJson()} ${literal('1'):isJson()} ${literal('{a:1}'):isJson()} ${none:isJson()} => true false false false
        ${none:jsonPath('$')} !! the subject is empty
        ${literal('{"a":}'):jsonPath('$')} !! not valid JSON: expected value at line 1 column 6
        ${j:jsonPath('$.a[?(@.n = 1)]')} !! expected an operator or ")" at character 11 of the JSON path
        ${j:jsonPath('$.a.')} !! expected a name"#,
    );
}

#[test]
fn limits() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(matches!(Json::parse(&nested(100_000)), Err(JsonError::Limit(_))));
    assert!(matches!(Json::parse_up_to("[1,2,3]", 3), Err(JsonError::Limit(_))));
    assert!(matches!(
        JsonPath::new(&format!("${}", "[?(@".repeat(5000))),
        Err(JsonError::Limit(_))
    ));
    let deep = nested(200);
    let document = Json::parse(&deep).unwrap();
    let exploding = JsonPath::new("$..*..*..*..*..*").unwrap();
    assert!(matches!(exploding.select(&document), Err(JsonError::Limit(_))));
}
