pub fn to_roman(number: u32) -> Option<String> {
    todo!("write {number}")
}

pub fn from_roman(numeral: &str) -> Option<u32> {
    todo!("read {numeral}")
}
