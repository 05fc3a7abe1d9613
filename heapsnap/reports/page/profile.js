// Unpacks what data.py wrote, and works out any snapshot's heap from it.

async function loadProfile(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let at = bytes.indexOf(10) + 1;
  const profile = JSON.parse(new TextDecoder().decode(bytes.subarray(0, at)));

  // Arithmetic instead of shifts, which stop at 32 bits.
  function column(Type, length) {
    const values = new Type(length);
    for (let index = 0, value = 0; index < length; index++) {
      let zigzag = 0;
      for (let scale = 1, more = true; more; scale *= 128) {
        zigzag += (bytes[at] & 127) * scale;
        more = bytes[at++] > 127;
      }
      values[index] = value += zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    }
    return values;
  }

  const [parents, frameIds, siteIds] = [0, 1, 2].map(() => column(Uint32Array, profile.nodeCount));
  const [pairNodes, pairThreads] = [0, 1].map(() => column(Uint32Array, profile.pairCount));
  const usages = profile.rowCounts.map((count) => ({
    rows: column(Uint32Array, count),
    sizes: column(Float64Array, count),
    counts: column(Float64Array, count),
  }));

  // Frames and sites that read the same become one place.
  const places = [];
  const numbers = new Map();
  function placeNumbers(table) {
    const byOldId = [];
    for (const [id, [name, where, fullName, fullWhere, bareName, source, owner]] of Object.entries(table)) {
      const key = `${fullName || name}\n${fullWhere}`;
      if (!numbers.has(key)) {
        numbers.set(key, places.length);
        places.push({ name, where, fullName: fullName || name, fullWhere, bareName, source, owner });
      }
      byOldId[id] = numbers.get(key);
    }
    return byOldId;
  }
  const [frames, sites] = [placeNumbers(profile.frames), placeNumbers(profile.sites)];
  const [frameOf, siteOf] = [frameIds.map((id) => frames[id]), siteIds.map((id) => sites[id])];
  return { ...profile, parents, places, frameOf, siteOf, pairNodes, pairThreads, usages };
}

// Calls `take` with the stack, bytes and blocks of each row. `threads` is a set of numbers, or null for all.
function eachRow({ usages, nodeCount, pairNodes, pairThreads }, usage, threads, take) {
  const { rows, sizes, counts } = usages[usage];
  for (let at = 0; at < rows.length; at++) {
    const pair = rows[at] - nodeCount;
    if (!threads || threads.has(pair < 0 ? 0 : pairThreads[pair])) {
      take(pair < 0 ? rows[at] : pairNodes[pair], sizes[at], counts[at]);
    }
  }
}

// The bytes and blocks of every stack, their totals, and the list of the stacks that have any.
function newHeap(sizes, counts) {
  const heap = { sizes, counts, stacks: [], size: 0, count: 0 };
  for (let stack = 0; stack < sizes.length; stack++) {
    if (sizes[stack] > 0 || counts[stack] > 0) heap.stacks.push(stack);
    heap.size += sizes[stack];
    heap.count += counts[stack];
  }
  return heap;
}

function heapOf(profile, usages, threads) {
  const [sizes, counts] = [0, 1].map(() => new Float64Array(profile.nodeCount));
  const take = (stack, size, count) => {
    sizes[stack] += size;
    counts[stack] += count;
  };
  for (const usage of usages) eachRow(profile, usage, threads, take);
  return newHeap(sizes, counts);
}

function liveHeap(profile, view, number, threads) {
  const earlier = view.snapshots.slice(0, number + 1).filter((snapshot) => snapshot.hasTree);
  const since = earlier.findLastIndex((snapshot) => !snapshot.hasBase);
  return heapOf(profile, view.snapshots[number].hasTree ? earlier.slice(since).map((each) => each.usage) : [], threads);
}

// What those threads have live in each snapshot.
function liveSizes(profile, view, threads) {
  let total = 0;
  return view.snapshots.map(({ usage, hasBase }) => {
    if (!hasBase) total = 0;
    eachRow(profile, usage, threads, (stack, size) => (total += size));
    return total;
  });
}

// The stacks that have more in `after`, with how much more. `key` is "sizes" or "counts".
function gainOf(after, before, key) {
  const more = (column) =>
    after[column].map((value, stack) =>
      after[key][stack] > before[key][stack] ? Math.max(value - before[column][stack], 0) : 0,
    );
  return newHeap(more("sizes"), more("counts"));
}
