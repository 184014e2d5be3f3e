use roman::{from_roman, to_roman};

#[test]
fn writes_subtractive_pairs() {
    assert_eq!(to_roman(1994).as_deref(), Some("MCMXCIV"));
}

#[test]
fn has_no_zero() {
    assert_eq!(to_roman(0), None);
}

#[test]
fn reads_a_numeral() {
    assert_eq!(from_roman("XLII"), Some(42));
}

#[test]
fn refuses_four_in_a_row() {
    assert_eq!(from_roman("IIII"), None);
}
