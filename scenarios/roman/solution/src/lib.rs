const SYMBOLS: [(u32, &str); 13] = [
    (1000, "M"), (900, "CM"), (500, "D"), (400, "CD"), (100, "C"), (90, "XC"), (50, "L"),
    (40, "XL"), (10, "X"), (9, "IX"), (5, "V"), (4, "IV"), (1, "I"),
];

pub fn to_roman(number: u32) -> Option<String> {
    (1..=3999).contains(&number).then(|| spell(number))
}

pub fn from_roman(numeral: &str) -> Option<u32> {
    let (mut rest, mut number) = (numeral, 0u32);
    for (value, symbol) in SYMBOLS {
        while let Some(shorter) = rest.strip_prefix(symbol) {
            (rest, number) = (shorter, number.checked_add(value)?);
        }
    }
    (to_roman(number)? == numeral).then_some(number)
}

fn spell(mut number: u32) -> String {
    let mut numeral = String::new();
    for (value, symbol) in SYMBOLS {
        numeral += &symbol.repeat((number / value) as usize);
        number %= value;
    }
    numeral
}
