// Builds elements. Strings only ever become text nodes, so nothing that a sender wrote is parsed as markup.

/** `h("a.chip", { href, onclick }, ...children)`. Whatever is null or false is left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isShown(value)) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isShown));
  return element;
}

/** Fills only if something differs, so that a refresh takes away neither focus nor a selection. */
export function refill(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (fresh.textContent !== element.textContent) fill(element, [...fresh.childNodes]);
}

function isShown(value) {
  return value !== null && value !== undefined && value !== false;
}
