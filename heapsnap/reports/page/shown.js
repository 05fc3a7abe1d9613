// Works out what the reader's choices mean: the process, the figure, its amounts and their heading.

const LIVE = { id: "live", name: "Live bytes", sizeHeading: "Live", countHeading: "Live blocks", counted: "block" };

// The choices of the thread picker: each pool of several, and each thread.
function threadChoices({ threads }) {
  const pools = new Map();
  for (const thread of threads.filter(({ name }) => name))
    pools.set(thread.pool, [...(pools.get(thread.pool) ?? []), thread]);
  const order = new Intl.Collator("en", { numeric: true }).compare;
  return [...pools].flatMap(([pool, members]) => [
    ...(members.length > 1 ? [{ name: pool, label: `${pool} (${members.length} threads)`, members }] : []),
    ...members
      .sort((a, b) => order(a.name, b.name))
      .map((thread) => ({ name: thread.name, label: thread.name, members: [thread] })),
  ]);
}

// An address may come from another page, or be typed, so whatever does not fit gives way to the default.
function interpret(profile, choices) {
  const view = profile.views.find((each) => each.id === choices.process) ?? profile.views[profile.first];
  const snapshot = (text) => pickableIn(view).find((number) => `${number}` === text) ?? null;
  const number = snapshot(choices.at) ?? view.start;
  const from = snapshot(choices.from);
  const thread = threadChoices(profile).find((each) => each.name === choices.thread);
  return {
    view,
    number,
    from: from !== null && from < number ? from : null,
    figure: view.figures.find((each) => each.id === (choices.figure || profile.firstFigure)) ?? LIVE,
    unit: Object.keys(view.times).find((unit) => unit === choices.time) ?? Object.keys(view.times)[0],
    threadName: thread?.name ?? "",
    threads: thread ? new Set(thread.members.map((member) => member.id)) : null,
    showsShrinkage: choices.change === "shrank",
  };
}

function snapshotName({ snapshots, peak, times }, number) {
  const names = [number === peak && "the peak", number === snapshots.length - 1 && "the end", snapshots[number].label];
  return [`${number}`, ...names.filter(Boolean)].join(", ") + (times.ms ? ` (${formatTime(times.ms[number])})` : "");
}

// `heap` is what the flame graph shows, and shares are of `whole`. A comparison also has `before` and `after`.
function amountsFor(profile, { view, number, from, figure, threads, threadName, showsShrinkage }) {
  const format = figure.isCount ? formatCount : formatBytes;
  const total = (heap) => (figure.isCount ? heap.count : heap.size);
  const isLive = figure === LIVE;
  const live = (snapshot) => liveHeap(profile, view, snapshot, threads);
  const stored = (usage) => (usage === undefined ? null : heapOf(profile, [usage], threads));
  const after = isLive ? live(number) : stored(figure.usage);
  const before = isLive ? (from === null ? null : live(from)) : stored(figure.before);
  const limits = [profile.focus && `in focus on ${profile.focus}`, threadName && `from thread ${threadName}`].filter(
    Boolean,
  );
  const limited = limits.length ? `, ${limits.join(" and ")}` : "";
  if (before) {
    const key = figure.isCount ? "counts" : "sizes";
    const [grown, shrunk] = [gainOf(after, before, key), gainOf(before, after, key)];
    const title = isLive ? `From snapshot ${snapshotName(view, from)} to ${snapshotName(view, number)}` : figure.title;
    const net = signed(format, total(after) - total(before));
    const heading = `${title}: ${net}${limited}. Stacks grew by ${format(total(grown))} and shrank by ${format(total(shrunk))}.`;
    const heap = showsShrinkage ? shrunk : grown;
    return { figure, format, heading, heap, whole: total(heap), before, after, showsShrinkage };
  }
  const whole = isLive ? view.snapshots[number].heap : figure.whole;
  const amount = limits.length ? `${format(total(after))} of ${format(whole)}` : format(whole);
  const heading = isLive
    ? `Snapshot ${snapshotName(view, number)}: ${amount} live${limited}`
    : `${figure.title}: ${amount}${limited}`;
  const allocated = isLive ? stored(view.figures.find((each) => each.id === "allocated")?.usage) : null;
  return { figure, format, heading, heap: after, whole, allocated };
}

// The bands that Python made are of all threads.
function bandsFor(profile, { view, threads, threadName }) {
  return threads
    ? [{ label: `thread ${threadName}`, colour: "var(--accent)", sizes_bytes: liveSizes(profile, view, threads) }]
    : view.bands;
}

function describeMatches({ figure, format, heap, whole }, found) {
  const amounts = figure.isCount ? heap.counts : heap.sizes;
  const [sure, unknown] = [found.stacks, found.unknown].map((marks) =>
    sum(heap.stacks.map((stack) => marks[stack] * amounts[stack])),
  );
  const text = sure ? `${format(sure)} (${formatShare(sure, whole)}) found` : "Nothing found";
  return unknown ? `${text}; ${format(unknown)} in pruned branches could not be searched` : text;
}
