// Probes for the steps that use the mouse and the keyboard. They follow probes.js in the same scope.

// These are operated through a picker or a slider, which is outside the page.
const PICKER_TYPES = ["color", "date", "datetime-local", "month", "range", "time", "week"];
const TEXT_TYPES = ["email", "number", "password", "search", "tel", "text", "url"];

const isToggle = (element) => element.matches("[type=radio], [type=checkbox]");
const getElementAt = (point) => document.elementFromPoint(point.x, point.y);
const isHitAt = (element, point) => [element, ...(element.labels ?? [])].some((part) => part.contains(getElementAt(point)));

// A styled radio button or checkbox is clicked through its label, or is transparent on top of its decoration.
const findTarget = (selector) =>
  all(selector)
    .flatMap((match) => (isToggle(match) ? [...match.labels, match] : [match]))
    .find((element) => isVisible(element) || (isToggle(element) && hasArea(element) && isVisible(element.parentElement)));

// Points on the part of each line box that is in the viewport, centre first.
const samplePoints = (element) =>
  [...element.getClientRects()].flatMap((rect) => {
    const [left, right] = [Math.max(rect.left, 0), Math.min(rect.right, innerWidth)];
    const [top, bottom] = [Math.max(rect.top, 0), Math.min(rect.bottom, innerHeight)];
    const fractions = [0.5, 0.25, 0.75, 0.05, 0.95];
    return fractions.flatMap((down) => fractions.map((across) => ({ x: left + (right - left) * across, y: top + (bottom - top) * down })));
  });

// Scrolls only if it must, because scrolling moves the page from under the pointer and closes a hover menu.
const findHitPoint = (element) => {
  const findPoint = () => samplePoints(element).find((point) => element.contains(getElementAt(point)));
  if (!findPoint()) element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  return findPoint() ?? samplePoints(element).find((point) => isHitAt(element, point));
};

// What may reveal a hidden element on hover: its nearest visible ancestor, or a sibling of the hidden subtree.
const findHoverTriggers = (element) => {
  const parent = element?.parentElement;
  if (!parent) return [];
  if (!isVisible(parent)) return findHoverTriggers(parent);
  return [parent, element.previousElementSibling, element.nextElementSibling].filter((trigger) => trigger && isVisible(trigger));
};

// Succeeds once `pointer` is on the element. Until then, `moveTo` says where the pointer should go.
const aim = async (selector, pointer, attempt) => {
  const element = findTarget(selector);
  if (!element) {
    const triggers = findHoverTriggers(all(selector)[0]);
    // Each trigger gets several attempts, for a transition or a hover delay.
    const trigger = triggers[Math.floor(attempt / 20) % triggers.length];
    return { not: whyNone(selector), moveTo: trigger && findHitPoint(trigger) };
  }
  if ((element.control ?? element).matches(":disabled")) return { not: "it is disabled" };
  await nextFrame();
  const before = box(element);
  await nextFrame();
  if (Math.hypot(box(element).x - before.x, box(element).y - before.y) > 2) return { not: "it keeps moving" };
  if (pointer && isHitAt(element, pointer)) return pointer;
  const point = findHitPoint(element);
  if (point) return { not: "it moves away from the pointer", moveTo: point };
  const [centre] = samplePoints(element);
  const cover = centre && getElementAt(centre);
  return { not: cover ? `the click would land on ${describe(cover)}` : "it is off the screen", moveTo: centre };
};

// Sets a field that has no caret, as its picker would. Returns false for any other element, which is typed into.
const pickValue = (selector, value) => {
  const target = findTarget(selector);
  if (!target) return { not: whyNone(selector) };
  const field = target.control ?? target;
  const isSelect = field.matches("select");
  if (!isSelect && !(field.matches("input") && PICKER_TYPES.includes(field.type))) return false;
  if (field.readOnly) return { not: "it is read-only" };
  field.focus();
  if (isSelect) {
    const options = [...field.options].filter((option) => !option.matches(":disabled"));
    const option = options.find((option) => option.value === value) ?? options.find((option) => tidy(option.label) === value);
    if (!option) return { not: "it has no such option" };
    field.selectedIndex = option.index;
  } else {
    field.value = value;
    if (field.value.toLowerCase() !== value.toLowerCase()) return { not: `a field of type ${field.type} does not accept this value` };
  }
  for (const type of ["input", "change"]) field.dispatchEvent(new Event(type, { bubbles: true, composed: type === "input" }));
  return true;
};

// Selects the content of the field that the click has focused.
const selectText = () => {
  let field = document.activeElement;
  while (field?.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
  if (field?.isContentEditable) {
    getSelection().selectAllChildren(field);
    return true;
  }
  if (!field?.matches("textarea") && !(field?.matches("input") && TEXT_TYPES.includes(field.type))) return { not: "it is not a text field" };
  if (field.readOnly) return { not: "it is read-only" };
  field.select();
  return true;
};
