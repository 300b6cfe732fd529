"use strict";
/* exported make, readableDuration, readableShare */

/**
 * Strings among the children become text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {number} nanoseconds */
function readableDuration(nanoseconds) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(nanoseconds)) / 3)));
  return `${(nanoseconds / 1000 ** power).toFixed(power === 0 ? 0 : 3)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {number} part @param {number} whole */
function readableShare(part, whole) {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(2)}%`;
}
