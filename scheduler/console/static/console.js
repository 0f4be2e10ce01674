// Every page works without this. It adds the choice of theme, arrow keys on the map, and answers that come late.
"use strict";

const root = document.documentElement;
root.classList.add("has-script");
// Before the page is drawn, so that it does not flash in the other theme.
withStorage(() => (root.dataset.theme = localStorage.getItem("theme") ?? ""));

document.addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  document.querySelectorAll(".map").forEach(steerWithArrows);
  document.addEventListener("keydown", focusSearch);
  document.addEventListener("formdata", tidyFields);
  document.addEventListener("submit", keepPlace);
  window.addEventListener("pageshow", showAddressedFilters);
  window.addEventListener("hashchange", openLinkedDetails);
  openLinkedDetails();
  fetchLateParts();
});

function withStorage(use) {
  try {
    use();
  } catch {
    // A browser may forbid it. The theme then lasts for this page.
  }
}

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
  root.dataset.theme = chosen === preferred ? "" : chosen;
  withStorage(() => localStorage.setItem("theme", root.dataset.theme));
}

// A zone is one stop for the Tab key, not thousands.
function steerWithArrows(map) {
  const squares = [...map.children];
  const readOut = ({ target }) => target.title && (document.getElementById("map-readout").textContent = target.title);
  squares.slice(1).forEach((square) => (square.tabIndex = -1));
  map.addEventListener("focusin", readOut);
  map.addEventListener("mouseover", readOut);
  map.addEventListener("keydown", (event) => {
    const at = squares.indexOf(event.target);
    const columns = getComputedStyle(map).gridTemplateColumns.split(" ").length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    const next = squares[{ Home: 0, End: squares.length - 1 }[event.key] ?? at + steps[event.key]];
    if (next && !event.altKey && !event.metaKey) {
      event.preventDefault();
      [event.target.tabIndex, next.tabIndex] = [-1, 0];
      next.focus();
    }
  });
}

function focusSearch(event) {
  const field = document.querySelector("[role=search] input");
  if (event.key === "/" && field && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    field.focus();
  }
}

// What is pasted often has a space at its end. For a shorter link to share, empty fields go, but for one:
// a form of defaults must still be told from no question at all.
function tidyFields({ formData, target }) {
  const tidied = [...formData].map(([name, value]) => [name, target.elements[name].type === "hidden" ? value : value.trim()]);
  const filled = tidied.filter(([, value]) => value);
  tidied.forEach(([name]) => formData.delete(name));
  (filled.length ? filled : tidied.slice(0, 1)).forEach((field) => formData.append(...field));
}

function keepPlace({ target: form }) {
  // The server never sees a link's #part, but the redirect after signing in inherits that of the form's address.
  if (form.elements.next) form.action = form.action.split("#")[0] + location.hash;
  // A dry run is posted, so its fields go into this page's address for Back to find.
  if ("keep" in form.dataset) {
    const fields = [...new FormData(form)].filter(([name]) => name !== "csrf");
    history.replaceState(null, "", `?${new URLSearchParams(fields)}`);
  }
}

// On Back, a browser puts back what was last typed, which is not what this page's rows were filtered by.
// It may do so just after the event.
function showAddressedFilters({ persisted }) {
  const isReturn = persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (isReturn) setTimeout(() => [...document.forms].forEach((form) => form.method === "get" && form.reset()));
}

function openLinkedDetails() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement && !linked.open) {
    linked.open = true;
    linked.scrollIntoView();
  }
}

async function fetchLateParts() {
  const link = document.querySelector("a[data-fetch]");
  if (!link) return;
  let problem = "The service did not answer.";
  try {
    const reply = await fetch(link.href);
    const whole = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (reply.ok) {
      whole.querySelectorAll("[data-late]").forEach(putInPlace);
      return openLinkedDetails();
    }
    problem = whole.querySelector("[role=alert]")?.textContent ?? `The service answered ${reply.status}.`;
  } catch {
    // The link to try again is all that there is to offer.
  }
  for (const waiting of document.querySelectorAll(".waiting")) {
    waiting.classList.add("failed");
    waiting.querySelector("span").textContent = problem;
    waiting.querySelector("a").textContent = "Try again";
  }
}

function putInPlace(part) {
  const old = document.getElementById(part.id);
  // Someone may be typing in it.
  if (old.querySelector(".waiting") || !old.contains(document.activeElement)) old.replaceWith(part);
}
