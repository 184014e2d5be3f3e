use roman::{from_roman, to_roman};

#[test]
fn every_number_comes_back() {
    for number in 1..=3999 {
        assert_eq!(to_roman(number).and_then(|numeral| from_roman(&numeral)), Some(number));
    }
}

#[test]
fn stops_at_3999() {
    assert_eq!(to_roman(3999).as_deref(), Some("MMMCMXCIX"));
    assert_eq!(to_roman(4000), None);
}

#[test]
fn refuses_what_it_never_writes() {
    for text in ["", "IC", "VV", "IXI", "MMMM", "xiv", " X", "Ⅹ"] {
        assert_eq!(from_roman(text), None, "{text:?}");
    }
}
