// Building and updating the page. A string only ever becomes a text node, never markup.

/** @typedef {Node | string | false | null | undefined} Child */

const SVG_TAGS = new Set(["svg", "line", "circle"]);

/**
 * An element.
 * @param {string} selector A tag and its classes, as in `span.badge.warn`.
 * @param {...Child} children
 */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length > 0) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

/**
 * @param {Element} element
 * @param {Record<string, string | number>} attributes
 */
export function having(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * Gives `parent` these children. What has not changed stays, and keeps its focus and scroll position.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, children) {
  const before = [...parent.childNodes];
  const after = present(children);
  after.forEach((child, index) => {
    const old = before.at(index);
    if (!old) {
      parent.append(child);
    } else if (old instanceof Element && child instanceof Element && old.tagName === child.tagName) {
      copyAttributes(child, old);
      update(old, [...child.childNodes]);
    } else if (!old.isEqualNode(child)) {
      old.replaceWith(child);
    }
  });
  for (const old of before.slice(after.length)) old.remove();
}

/**
 * @param {Element} from
 * @param {Element} to
 */
function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) if (to.getAttribute(name) !== value) to.setAttribute(name, value);
}

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function present(children) {
  return children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
}
