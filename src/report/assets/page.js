// The page is whole without this script, which adds sorting, filtering, tabs and the attempts' details.
const dialog = document.querySelector("dialog");
const detail = document.getElementById("detail");
const listing = document.querySelector(".listing");
const rows = [...(listing?.querySelectorAll("tbody tr") ?? [])];
const collator = new Intl.Collator("en", { numeric: true });
const parsed = new Promise((resolve) => {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", resolve);
  else resolve();
});

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

function filter() {
  const { group } = listing.querySelector("[aria-pressed=true]").dataset;
  const words = listing.querySelector("input").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = (group !== "" && row.dataset.group !== group) || !words.every((word) => text.includes(word));
  }
  listing.querySelector(".empty").hidden = rows.some((row) => !row.hidden);
}

function chooseGroup(chip) {
  for (const other of chip.parentElement.children) other.ariaPressed = String(other === chip);
  filter();
}

function sortBy(heading) {
  const first = heading.classList.contains("number") ? "descending" : "ascending";
  const flipped = { ascending: "descending", descending: "ascending" }[heading.ariaSort];
  for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
  heading.ariaSort = flipped ?? first;
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const sorted = rows.toSorted((...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
    const [x, y] = [a.dataset.value, b.dataset.value];
    if (x === undefined) return sign * collator.compare(a.textContent, b.textContent);
    return x === "" || y === "" ? Number(x === "") - Number(y === "") : sign * (x - y);
  });
  const body = listing.querySelector("tbody");
  body.replaceChildren();
  for (const row of sorted) body.append(row);
}

function chooseTab(tab) {
  for (const other of tab.parentElement.children) other.ariaSelected = String(other === tab);
  for (const panel of tab.closest(".tabs").querySelectorAll("[role=tabpanel]")) {
    panel.hidden = panel.ariaLabel !== tab.name;
  }
}

/** Opens the attempt that the address names, so that a link to one can be shared. */
async function showDetail() {
  const { hash } = location;
  const find = () => document.getElementById(`packed/${hash.slice(1)}`);
  if (!find()?.nextSibling) await parsed;
  if (!find()) return dialog.close();
  const bytes = Uint8Array.from(atob(find().textContent), (character) => character.charCodeAt(0));
  const markup = await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).text();
  if (hash !== location.hash) return;
  const tab = dialog.open && detail.querySelector("[aria-selected=true]").name;
  // It was escaped as the file was written, like the rest of the page.
  detail.innerHTML = markup;
  if (tab) chooseTab(detail.querySelector(`[role=tab][name="${tab}"]`));
  if (!dialog.open) dialog.showModal();
  detail.scrollTop = 0;
  // Whatever had the focus may just have been replaced.
  detail.focus();
}

/** Moves through the attempts as the table is now sorted and filtered. */
function step(by) {
  const links = [...listing.querySelectorAll("tbody tr:not([hidden]) a")];
  const next = links[links.findIndex(({ hash }) => hash === location.hash) + by];
  if (next) location.replace(next.hash);
}

const ACTIONS = [
  ["#theme", switchTheme],
  ["#close", () => dialog.close()],
  ["[data-step]", (button) => step(Number(button.dataset.step))],
  ["[role=tab]", chooseTab],
  [".chips button", chooseGroup],
  [".listing th", sortBy],
  ["a", () => {}],
  [".listing tbody tr", (row) => getSelection().isCollapsed && row.querySelector("a")?.click()],
];

document.addEventListener("click", ({ target }) => {
  if (target === dialog) return dialog.close();
  const [selector, act] = ACTIONS.find(([selector]) => target.closest(selector)) ?? [];
  act?.(target.closest(selector));
});
dialog.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
  if ((key === "j" || key === "k") && !ctrlKey && !metaKey) step(key === "j" ? 1 : -1);
});
dialog.addEventListener("close", () => history.replaceState(null, "", location.href.split("#")[0]));
listing?.querySelector("input").addEventListener("input", filter);
addEventListener("hashchange", () => void showDetail());
if (location.hash) await showDetail();
