// Connects the controls to the timeline, the flame graph and the table.

const root = document.documentElement;
const darkness = matchMedia("(prefers-color-scheme: dark)");
(darkness.onchange = () => root.classList.toggle("dark", darkness.matches))();
byId("theme").onclick = () => root.classList.toggle("dark");
byId("loading").textContent = "Loading…";

const profile = await loadProfile(byId("data").textContent);
const state = { view: null, number: 0, live: null, allocated: null, found: null };
const timeline = new Timeline((number) => number !== state.number && showSnapshot(number));
const flame = new Flame(profile);
const table = new Table(profile, (text) => {
  byId("search").value = text;
  showSearch();
  byId("search").focus();
});

const showsLive = () => byId("measure").value === "live";
const shownHeap = () => (showsLive() ? state.live : state.allocated);

function showProcess() {
  const view = (state.view = profile.views[byId("process").value]);
  const [headline, ...lines] = view.summary.split("\n");
  byId("headline").textContent = headline;
  byId("summary").textContent = lines.join("\n");
  const units = Object.keys(view.times);
  byId("time-unit").replaceChildren(...units.map((unit) => new Option(`Over ${profile.timeNames[unit]}`, unit)));
  state.allocated = heapOf(profile, [view.allocated]);
  byId("measure").hidden = !state.allocated.size;
  if (!state.allocated.size) byId("measure").value = "live";
  flame.path = [];
  timeline.draw(view, units[0]);
  showSnapshot(view.start);
}

function describeSnapshot() {
  const { view, number } = state;
  const names = [number === view.peak && "the peak", number === view.snapshots.length - 1 && "the end", view.snapshots[number].label];
  const time = view.times.ms ? ` at ${formatAmount(view.times.ms[number], "ms")}` : "";
  return [`Snapshot ${number}`, ...names.filter(Boolean)].join(", ") + `: ${formatAmount(view.snapshots[number].heap)} live${time}`;
}

function showSnapshot(number) {
  state.number = number;
  state.live = liveHeap(profile, state.view, number);
  timeline.point(number, describeSnapshot());
  showFlame();
  table.show(state.live, state.allocated, state.found);
}

function showFlame() {
  const whole = `${formatAmount(state.allocated.size)} allocated over the whole run, not live at once`;
  byId("showing").textContent = showsLive() ? describeSnapshot() : whole;
  flame.show(shownHeap(), byId("direction").value);
  showMatches();
}

function showMatches() {
  const [heap, { found }] = [shownHeap(), state];
  const size = found && heap.stacks.reduce((sum, stack) => sum + (found.stacks[stack] ? heap.sizes[stack] : 0), 0);
  byId("matches").textContent = !found ? "" : size ? `${formatAmount(size)} (${formatShare(size, heap.size)}) found` : "Nothing found";
}

function showSearch() {
  flame.found = state.found = search(profile, byId("search").value);
  flame.draw();
  showMatches();
  table.show(state.live, state.allocated, state.found);
}

function showTimeline() {
  timeline.draw(state.view, byId("time-unit").value);
  timeline.point(state.number, describeSnapshot());
}

byId("process").append(...profile.views.map((view, index) => new Option(view.name, index, false, index === profile.first)));
if (profile.unlisted) {
  byId("process").append(element("option", { disabled: "" }, `${formatCount(profile.unlisted)} smaller: see heapsnap html --process`));
}
byId("process").hidden = profile.views.length === 1;
if (profile.threshold) {
  byId("pruning").textContent =
    `To keep this page small, branches that never held more than ${+(100 * profile.threshold).toPrecision(1)}% of the peak ` +
    "are shown as [pruned], followed by the line that takes their blame. Totals are exact.";
}
byId("process").onchange = showProcess;
byId("time-unit").onchange = showTimeline;
byId("measure").onchange = byId("direction").onchange = showFlame;
byId("search").oninput = showSearch;
byId("to-peak").onclick = () => showSnapshot(state.view.start);
byId("to-end").onclick = () => showSnapshot(timeline.pickable.at(-1));
window.onresize = () => {
  showTimeline();
  flame.draw();
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
};

byId("loading").remove();
document.querySelector("main").hidden = false;
showProcess();
