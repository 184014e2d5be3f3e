OPENER = {")": "(", "]": "[", "}": "{"}


def is_balanced(text: str) -> bool:
    stack: list[str] = []
    for character in text:
        if character in OPENER.values():
            stack.append(character)
        elif character in OPENER and (not stack or stack.pop() != OPENER[character]):
            return False
    return not stack
