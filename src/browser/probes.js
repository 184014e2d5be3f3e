// Questions put to the page. An answer of { not: reason } means "not yet": it is asked again for a while.

const CONTROLS = `a[href], button, input:not([type=hidden]), select, textarea, summary,
  [role=button], [role=link], [role=tab], [role=checkbox], [role=radio], [role=switch]`;
const MIN_TARGET = 24;
const MAX_SHIFT = 0.1;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const box = (element) => element.getBoundingClientRect();
const tidy = (text) => text.replace(/\s+/g, " ").trim().toWellFormed();
const nextFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
const isField = (element) => element.matches("input, textarea, select");
const textOf = (element) => tidy(isField(element) ? element.value : (element.innerText ?? element.textContent));
const hasArea = (element) => box(element).width > 0 && box(element).height > 0;
const isRendered = (element) => element.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && hasArea(element);
const isScrollable = (overflow) => overflow === "auto" || overflow === "scroll";
const isClipping = (overflow) => overflow === "hidden" || overflow === "clip";

// The viewport takes the `overflow` of <html>, or else of <body>.
const getViewportOverflowSource = () =>
  getComputedStyle(document.documentElement).overflow === "visible" ? (document.body ?? document.documentElement) : document.documentElement;

// The ancestors whose `overflow` applies to the element, innermost first. A positioned element escapes some.
const getContainers = (element) => {
  if (element.matches(":modal, :popover-open")) return [];
  const isPositioned = ["absolute", "fixed"].includes(getComputedStyle(element).position);
  const parent = isPositioned ? element.offsetParent : element.parentElement;
  if (!parent || parent === document.documentElement) return [];
  const { display, position } = getComputedStyle(parent);
  const isEscaped = isPositioned && parent === document.body && position === "static";
  const hasNoEffect = isEscaped || parent === getViewportOverflowSource() || display === "inline" || display === "contents";
  return [...(hasNoEffect ? [] : [parent]), ...getContainers(parent)];
};

// Whether a user can scroll some of the element into view. Only a script can scroll `overflow: hidden`.
const isReachable = (element) => {
  // Text for screen readers is parked in a one-pixel box.
  if (box(element).width <= 1) return true;
  const containers = getContainers(element);
  const getExtent = (start, end, overflow, boxes) =>
    boxes.reduce(([from, to], container) => {
      const [min, max, mode] = [box(container)[start], box(container)[end], getComputedStyle(container)[overflow]];
      if (from >= to || mode === "visible") return [from, to];
      return isScrollable(mode) ? [min, max] : [Math.max(from, min), Math.min(to, max)];
    }, [box(element)[start], box(element)[end]]);
  const [left, right] = getExtent("left", "right", "overflowX", containers);
  // A page that locks vertical scrolling behind a dialog has lost no content.
  const [top, bottom] = getExtent("top", "bottom", "overflowY", containers.filter((container) => container !== document.body));
  const isViewportClipped = isClipping(getComputedStyle(getViewportOverflowSource()).overflowX);
  return left < right && top < bottom && !(isViewportClipped && (right <= 0 || left >= innerWidth));
};

const isVisible = (element) => isRendered(element) && isReachable(element);

const describe = (element) => {
  const classes = [...element.classList].slice(0, 2).map((name) => `.${name}`);
  const words = tidy(textOf(element).slice(0, 40));
  return `<${element.localName}${element.id ? `#${element.id}` : classes.join("")}>${words && ` "${words}"`}`;
};

const whyNone = (selector) => {
  if (all(selector).some(isRendered)) return "`overflow: hidden` cuts it off, where a user cannot scroll to it";
  return all(selector).length ? "it is in the page but not visible" : "nothing matches";
};

const loaded = async () => {
  if (document.readyState !== "complete") return { not: "it does not finish loading" };
  // On a busy machine the first paint comes late, and watching must not end before it.
  await nextFrame().then(nextFrame);
  return performance.getEntriesByType("navigation")[0]?.responseStatus ?? 0;
};

const address = () => location.pathname + location.search;

const look = (selector) => ({ texts: all(selector).filter(isVisible).map(textOf), whyNone: whyNone(selector) });

// The gates. Each returns a list of problems.

// Content in the normal flow that the page as a whole cuts off. A carousel, a drawer or a decoration is not that.
const findCutOffContent = () => {
  const isOnlyChild = (element) => [...element.parentElement.children].filter(isRendered).length === 1;
  const wrapsPage = (element) =>
    element.matches("body, main, :has(main)") || (isOnlyChild(element) && element.parentElement.matches("body, body > :only-of-type"));
  const clipsLocally = (element) => {
    const { overflowX, textOverflow } = getComputedStyle(element);
    return isScrollable(overflowX) || (isClipping(overflowX) && (textOverflow === "ellipsis" || !wrapsPage(element)));
  };
  const isDisplaced = (element) => {
    if (!element || element === document.body) return false;
    const { position, transform, translate } = getComputedStyle(element);
    const isMoved = ["absolute", "fixed"].includes(position) || transform !== "none" || translate !== "none";
    return isMoved || element.ariaHidden === "true" || element.inert || isDisplaced(element.parentElement);
  };
  const getTextRight = (node) => {
    const range = new Range();
    range.selectNode(node);
    return range.getBoundingClientRect().right;
  };
  const limit = innerWidth + 1;
  const crossesEdge = (element) =>
    box(element).left > limit ||
    (box(element).right > limit && element.matches(`${CONTROLS}, canvas, table, img[alt]:not([alt=""])`)) ||
    (!clipsLocally(element) && [...element.childNodes].some((node) => node instanceof Text && node.data.trim() && getTextRight(node) > limit));
  return all("body *:not(svg *)").filter(
    (element) => isRendered(element) && crossesEdge(element) && !isDisplaced(element) && !getContainers(element).some(clipsLocally),
  );
};

const overflow = () => {
  if (!all("meta[name=viewport]").some((meta) => /device-width|initial-scale/.test(meta.content))) {
    return ['a phone would shrink the page; add <meta name="viewport" content="width=device-width, initial-scale=1">'];
  }
  const excess = (document.scrollingElement?.scrollWidth ?? 0) - innerWidth;
  if (excess <= 0) {
    const cutOff = findCutOffContent().slice(0, 3).map(describe).join(", ");
    return cutOff ? [`\`overflow: hidden\` cuts content off at the edge of a ${innerWidth}px screen; look at ${cutOff}`] : [];
  }
  const isClipped = (element) =>
    element && element !== document.body && (getComputedStyle(element).overflowX !== "visible" || isClipped(element.parentElement));
  const sticksOut = (element) => box(element).right + scrollX > innerWidth + 0.5 && !isClipped(element.parentElement);
  const wide = all("body *").filter(sticksOut);
  const outermost = wide.filter((element) => !sticksOut(element.parentElement));
  const spilling = all("body *").filter((element) => element.scrollWidth > element.clientWidth + 1 && !isClipped(element));
  const causes = (outermost.length ? outermost : spilling.reverse()).slice(0, 3).map(describe);
  return [`the page is ${excess}px wider than a ${innerWidth}px screen; look at ${causes.join(", ") || "<body>"}`];
};

const touch = () => {
  const isLarge = (element) => Math.round(Math.min(box(element).width, box(element).height)) >= MIN_TARGET;
  const isInSentence = (element) =>
    getComputedStyle(element).display === "inline" &&
    [...element.parentNode.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && /\p{L}/u.test(node.data));
  // Skip links wait off the screen, or shrunk to a pixel, until they get the focus.
  const isParked = (element) => box(element).width <= 1 || box(element).right + scrollX <= 0 || box(element).bottom + scrollY <= 0;
  return all(CONTROLS)
    .filter((element) => isVisible(element) && !isParked(element) && !isInSentence(element))
    .filter((element) => ![element, ...(element.labels ?? [])].some(isLarge))
    .map((element) => {
      const size = `${Math.round(box(element).width)}×${Math.round(box(element).height)}px`;
      return `${describe(element)} is ${size}; make it at least ${MIN_TARGET}×${MIN_TARGET}`;
    });
};

const hidden = () => {
  const HIDING = "[aria-hidden=true]";
  // Behind an open dialog, the rest of the page is rightly hidden.
  const root = all("dialog:modal, [aria-modal=true]").find(isVisible) ?? document.body;
  if (!root) return [];
  const rest = root.cloneNode(true);
  all(`${HIDING}, script, style`, rest).forEach((element) => element.remove());
  const labels = all("[aria-label], [alt]", rest).map((element) => element.ariaLabel ?? element.alt);
  const announced = tidy([rest.textContent, ...labels].join(" ")).toLowerCase();
  const isOnScreen = (element) => isVisible(element) && box(element).right > 0 && box(element).left < innerWidth;
  return [root, ...all(HIDING, root)].filter((element) => element.matches(HIDING) && isOnScreen(element)).flatMap((element) => {
    const text = textOf(element).toLowerCase();
    const saysSomething = (text.match(/[\p{L}\p{N}]+/gu) ?? []).length > 1 && !announced.includes(text);
    const hasControl = [element, ...all(CONTROLS, element)].some((it) => it.matches(CONTROLS) && it.tabIndex >= 0 && isVisible(it));
    return saysSomething || hasControl ? [`${describe(element)} is visible, but aria-hidden keeps it from screen readers`] : [];
  });
};

const shift = async () => {
  await nextFrame().then(nextFrame);
  const observer = new PerformanceObserver(() => {});
  observer.observe({ type: "layout-shift", buffered: true });
  const shifts = observer.takeRecords();
  observer.disconnect();
  const total = shifts.reduce((sum, entry) => sum + entry.value, 0);
  if (total <= MAX_SHIFT) return [];
  const moved = shifts.flatMap((entry) => entry.sources).map((source) => source.node).filter((node) => node instanceof Element);
  const what = moved.length ? describe(moved[0]) : "content";
  return [`${what} jumps as the page loads (${total.toFixed(2)}, over ${MAX_SHIFT}); reserve space for what arrives late`];
};
