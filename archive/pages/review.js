"use strict";

const pictures = new Map(), unticked = new Set(), nameBox = byId("name");
let state, list = "unnamed", place = 0, busy = false;

const groups = () => state[list];
const group = () => groups()[place];
// Read from the page, so that only trees that have been shown can be named.
const ticked = () => [...byId("tiles").children].map((tile) => Number(tile.dataset.tree)).filter((id) => !unticked.has(id));
const chosenName = () => nameBox.value.trim() || group()?.guess;

function say(text, level = "") {
  Object.assign(byId("message"), { textContent: text, className: `soft ${level}` });
}

async function post(path, content = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) };
  const response = await fetch(path, request).catch(() => {
    throw new Error("TreeScout has stopped. Run `treescout review` again; all that you named is saved.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** One action at a time, so that a key pressed twice cannot name a group that was never shown. */
async function act(path, content, waiting = "Saving…") {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  say(waiting);
  if (path === "name") nameBox.value = ""; // now, since the next name may be typed before the answer comes
  try {
    state = await post(path, content);
    const restored = groups().findIndex(({ trees }) => trees.some((tree) => tree.tree_id === state.restored));
    await go(restored >= 0 ? restored : path === "teach" ? 0 : place);
    byId("taught").open = path === "teach";
    say(state.message);
  } catch (error) {
    say(error.message, "fail");
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

async function go(to) {
  const wanted = (to + groups().length) % groups().length || 0;
  const ids = [...(groups()[wanted]?.trees ?? []), ...state.species].map((each) => each.tree_id).filter((id) => !pictures.has(id));
  if (ids.length) for (const [id, url] of await post("pictures", { trees: ids })) pictures.set(id, url);
  place = wanted;
  unticked.clear();
  showTotals();
  showSpecies();
  showGroup();
  showTaught();
}

function browse(to, which = list) {
  if (busy) return;
  list = which;
  go(to).catch((error) => say(error.message, "fail"));
}

function name(species) {
  if (species && ticked().length) act("name", { trees: ticked(), species });
}

function picture(id) {
  return element("img", { alt: "", ...(pictures.has(id) && { src: pictures.get(id) }) });
}

function showTotals() {
  const { trees, verified, modelled } = state.totals;
  byId("verified").style.width = percent(verified / trees);
  byId("modelled").style.width = percent(modelled / trees);
  byId("totals").textContent = `${count(trees, "tree")}: ${verified} verified, ${modelled} named by the model, ${trees - verified - modelled} unknown`;
  Object.assign(byId("undo"), { disabled: !state.undo, title: state.undo ?? "" });
  for (const each of ["unnamed", "named"]) byId(`${each}-tab`).ariaPressed = list === each;
}

function showSpecies() {
  byId("names").replaceChildren(...state.species.map(({ species }) => element("option", { value: species })));
  const choices = state.species.map(({ species, trees, tree_id }, index) => {
    const parts = [picture(tree_id), element("b", {}, species), element("span", { className: "soft" }, trees)];
    if (index < 9) parts.push(element("kbd", {}, index + 1));
    return element("li", {}, element("button", { onclick: () => name(species) }, ...parts));
  });
  byId("species").replaceChildren(...choices);
}

function showGroup() {
  const own = group();
  byId("group").hidden = !own;
  if (!own) {
    byId("heading").textContent = list === "named" ? "No tree is verified yet" : "No tree is left to name";
    const rest = list === "named" ? 0 : state.totals.trees - state.totals.verified;
    byId("about").textContent = rest ? `The archive has no picture of ${count(rest, "tree")}. Name those in QGIS, or with \`treescout archive edit\`.` : "";
    byId("tiles").replaceChildren();
    return;
  }
  byId("heading").textContent = `Group ${place + 1} of ${groups().length}: ${count(own.trees.length, "tree")}`;
  byId("about").textContent =
    list === "named" ? `Verified as ${own.species}. Tick any that are wrong.`
    : own.species !== "unknown" ? `The model names these ${own.species}. Click any that differ.`
    : `${own.guess ? `The best guess is ${own.guess}` : "These look alike"}. Click any that differ.`;
  let last = 0;
  const tiles = own.trees.map((tree, index) => {
    if (list === "named") unticked.add(tree.tree_id);
    const size = [[tree.diameter_m, "wide"], [tree.height_m, "tall"]].filter(([metres]) => metres).map(([metres, way]) => `${metres.toFixed(1)} m ${way}`);
    const title = [`Tree ${tree.tree_id}`, ...size].join(", ");
    const caption = element("span", {}, `#${tree.tree_id}`, element("span", { className: "wide" }, ` · ${tree.diameter_m?.toFixed(0) ?? "?"} m`));
    const tile = element("button", { className: "tile", title, ariaLabel: title }, picture(tree.tree_id), caption);
    tile.dataset.tree = tree.tree_id;
    tile.onclick = ({ shiftKey }) => {
      const from = shiftKey ? last : index, change = unticked.has(tree.tree_id) ? "delete" : "add";
      for (const each of own.trees.slice(Math.min(from, index), Math.max(from, index) + 1)) unticked[change](each.tree_id);
      last = index;
      showTicks();
    };
    return tile;
  });
  byId("tiles").replaceChildren(...tiles);
  byId("tiles").classList.toggle("many", tiles.length > 12);
  showTicks();
}

function showTicks() {
  const number = ticked().length, species = chosenName();
  for (const tile of byId("tiles").children) tile.ariaPressed = !unticked.has(Number(tile.dataset.tree));
  byId("accept").replaceChildren(`Name ${count(number, "tree")}${species ? ` “${species}”` : ""} `, element("kbd", {}, "↵"));
  byId("accept").disabled = !number || !species;
  byId("reject").disabled = !number;
  byId("all").textContent = number ? "Tick none" : "Tick all";
}

function showTaught() {
  const { taught } = state;
  byId("taught").hidden = !taught;
  if (!taught) return;
  byId("outcome").textContent = `The model has learnt ${taught.species.length} species, with a macro-F1 of ${taught.macro_f1.toFixed(2)}`;
  byId("model").textContent = `--model ${taught.model}`;
  const figures = [
    ["Right, when it gives a name", taught.precision_when_named === null ? "–" : percent(taught.precision_when_named)],
    ["Sure enough to give one", percent(taught.share_named)],
    ["Macro-F1 of its best guesses", taught.macro_f1.toFixed(2)],
  ];
  byId("accuracy").replaceChildren(...figures.map(([label, value]) => element("div", {}, element("dt", {}, label), element("dd", {}, value))));
  const advice = ({ named, needs_more, confused_with }) =>
    [!named && "Only guessed so far", needs_more && "Name more", confused_with && `Confused with ${confused_with}`].filter(Boolean).join(". ");
  const rows = [
    ...taught.species.map((each) => [each.species, each.trees, percent(each.precision), percent(each.recall), advice(each)]),
    ...taught.left_out.map(([species, trees]) => [species, trees, "–", "–", "Too few to learn from"]),
  ];
  const cell = (text, column) => element(column ? "td" : "th", { className: column === 4 ? "text soft" : "" }, text);
  byId("scores").replaceChildren(...rows.map((row) => element("tr", {}, ...row.map(cell))));
}

function moveFocus(step) {
  const tiles = [...byId("tiles").children], at = tiles.indexOf(document.activeElement);
  tiles.at(at < 0 ? Math.min(step, 0) : (at + step) % tiles.length)?.focus();
}

const clicks = {
  accept: () => name(chosenName()),
  reject: () => ticked().length && act("reject", { trees: ticked() }),
  undo: () => act("undo"),
  teach: () => act("teach", {}, "Teaching, and relabelling the archive…"),
  previous: () => browse(place - 1),
  next: () => browse(place + 1),
  "unnamed-tab": () => browse(0, "unnamed"),
  "named-tab": () => browse(0, "named"),
  all: () => {
    ticked().length ? ticked().forEach((id) => unticked.add(id)) : unticked.clear();
    showTicks();
  },
};
for (const [id, click] of Object.entries(clicks)) byId(id).onclick = click;
nameBox.oninput = showTicks;
// Enter must go on naming trees after a click, and not press the clicked button again.
document.addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());

function commandFor({ key, ctrlKey, metaKey, altKey, isComposing, target }) {
  const press = (id) => () => byId(id).click(), typing = nameBox.value !== "";
  if (altKey || isComposing) return undefined;
  if (ctrlKey || metaKey) return key === "Enter" ? press("teach") : !typing && { z: press("undo"), a: press("all") }[key];
  if (key === "Enter") return !target.matches("a, button:not(.tile)") && press("accept");
  if (key === "Escape") return () => ((nameBox.value = ""), nameBox.blur(), showTicks());
  if (typing && target === nameBox) return undefined;
  if (/^[1-9]$/.test(key)) return () => name(state.species[key - 1]?.species);
  const arrows = { ArrowLeft: press("previous"), ArrowRight: press("next"), ArrowUp: () => moveFocus(-1), ArrowDown: () => moveFocus(1) };
  return { ...arrows, Delete: press("reject") }[key];
}

document.addEventListener("keydown", (event) => {
  const command = state && commandFor(event);
  if (command) {
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) command();
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    nameBox.focus();
  }
});

act("load", {}, "Grouping the trees…");
