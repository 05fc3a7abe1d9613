// Connects the controls to the timeline, the flame graph and the table. All that is shown follows from `choices`.

const root = document.documentElement;
const darkness = matchMedia("(prefers-color-scheme: dark)");
(darkness.onchange = () => root.classList.toggle("dark", darkness.matches))();
byId("theme").onclick = () => root.classList.toggle("dark");
byId("loading").textContent = "Loading…";

const profile = await loadProfile(byId("data").textContent);
const address = new Address(() => show(address.read()));
const timeline = new Timeline(chooseSnapshots);
const flame = new Flame(profile, (path) => choose({ zoom: path.join(".") }));
const table = new Table(profile, (place) => {
  choose({ search: exactSearch(place), zoom: "" });
  flame.spellOut(place);
  byId("search").focus();
});
let [choices, meaning, shown, found] = [];

// Changes of one `gesture` are one step in the history.
function choose(changes, gesture = null) {
  show({ ...choices, ...changes });
  address.write(choices, gesture);
}

function chooseSnapshots(number, from = null, gesture = null) {
  const figure = profile.firstFigure === "live" ? "" : "live";
  choose({ at: `${number}`, from: `${from ?? ""}`, figure, ...(meaning.figure !== LIVE && { zoom: "" }) }, gesture);
}

// Redraws only the parts whose choices have changed.
function show(next) {
  const earlier = choices;
  const changed = (...names) => !earlier || names.some((name) => (earlier[name] ?? "") !== (next[name] ?? ""));
  choices = next;
  meaning = interpret(profile, choices);
  const hasNewAmounts = changed("process", "thread", "figure", "at", "from", "change");
  if (changed("process")) showProcess(meaning.view);
  if (hasNewAmounts) shown = amountsFor(profile, meaning);
  if (changed("search")) found = search(profile, choices.search ?? "");
  if (changed("process", "thread", "time")) drawTimeline();
  if (hasNewAmounts || changed("direction")) flame.show(shown, choices.direction);
  if (hasNewAmounts || changed("search")) table.show(shown, found);
  showControls();
  drawSelection();
}

function showProcess(view) {
  const [headline, ...lines] = view.summary.split("\n");
  byId("headline").textContent = headline;
  byId("summary").textContent = lines.join("\n");
  byId("time").replaceChildren(
    ...Object.keys(view.times).map((unit) => new Option(`Over ${profile.timeNames[unit]}`, unit)),
  );
  byId("figure").replaceChildren(...[LIVE, ...view.figures].map((figure) => new Option(figure.name, figure.id)));
  byId("figure").hidden = !view.figures.length;
}

function showControls() {
  const { view, figure, unit, threadName, showsShrinkage } = meaning;
  const direction = choices.direction === "up" ? "up" : "";
  const values = {
    process: view.id,
    figure: figure.id,
    time: unit,
    thread: threadName,
    direction,
    search: choices.search ?? "",
  };
  for (const [id, value] of Object.entries({ ...values, change: showsShrinkage ? "shrank" : "" })) {
    if (byId(id).value !== value) byId(id).value = value;
  }
  byId("change").hidden = !shown.before;
  byId("direction").options[0].text = `${figure.outermost ?? "Callers"} first`;
  byId("holder-key").hidden = !figure.outermost;
  byId("showing").textContent = shown.heading;
  byId("matches").textContent = found ? describeMatches(shown, found) : "";
}

function drawTimeline() {
  timeline.draw(meaning.view, meaning.unit, bandsFor(profile, meaning), Boolean(profile.focus || meaning.threads));
}

function drawSelection() {
  const { view, number, from, figure } = meaning;
  timeline.point(number, from, `Snapshot ${snapshotName(view, number)}`);
  byId("timeline").classList.toggle("unused", figure !== LIVE);
  flame.draw((choices.zoom ?? "").split(".").filter(Boolean), found);
}

byId("process").append(...profile.views.map((view) => new Option(view.name, view.id)));
if (profile.unlisted) {
  byId("process").append(
    element("option", { disabled: "" }, `${formatCount(profile.unlisted)} smaller: see heapsnap html --process`),
  );
}
byId("process").hidden = profile.views.length === 1;
byId("thread").append(...threadChoices(profile).map(({ label, name }) => new Option(label, name)));
byId("thread").hidden = !profile.pairCount;
if (profile.threshold) {
  byId("pruning").textContent =
    `To keep this page small, branches that never held more than ${+(100 * profile.threshold).toPrecision(1)}% of a total ` +
    "are shown as [pruned], followed by the line that takes their blame. Totals are exact.";
}

// Each picker, with the choices that lose their meaning when it changes.
const PICKERS = {
  process: { at: "", from: "", zoom: "" },
  figure: { zoom: "" },
  direction: { zoom: "" },
  change: { zoom: "" },
  thread: {},
  time: {},
};
for (const [id, dropped] of Object.entries(PICKERS))
  byId(id).onchange = () => choose({ [id]: byId(id).value, ...dropped });
byId("search").oninput = () => choose({ search: byId("search").value }, "typing");
byId("to-peak").onclick = () => chooseSnapshots(meaning.view.start);
byId("to-end").onclick = () => chooseSnapshots(timeline.pickable.at(-1));
window.onresize = () => {
  drawTimeline();
  drawSelection();
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
};

byId("loading").remove();
document.querySelector("main").hidden = false;
show(address.read());
