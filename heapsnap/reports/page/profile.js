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

  const lengths = profile.lengths.values();
  function usage() {
    const rows = lengths.next().value;
    return { stacks: column(Uint32Array, rows), sizes: column(Float64Array, rows), counts: column(Float64Array, rows) };
  }

  const stackCount = lengths.next().value;
  const [parents, frameIds, siteIds] = [0, 1, 2].map(() => column(Uint32Array, stackCount));
  for (const view of profile.views) {
    view.allocated = usage();
    for (const snapshot of view.snapshots) snapshot.changes = usage();
  }

  // Frames and sites that read the same become one place.
  const places = [];
  const numbers = new Map();
  function placeNumbers(table) {
    const byOldId = [];
    for (const [id, [name, where, fullName, fullWhere, source, owner]] of Object.entries(table)) {
      const key = `${fullName}\n${fullWhere}`;
      if (!numbers.has(key)) {
        numbers.set(key, places.length);
        places.push({ name, where, fullName, fullWhere, source, owner, searchText: key.toLowerCase() });
      }
      byOldId[id] = numbers.get(key);
    }
    return byOldId;
  }
  const [frames, sites] = [placeNumbers(profile.frames), placeNumbers(profile.sites)];
  return { ...profile, parents, places, frameOf: frameIds.map((id) => frames[id]), siteOf: siteIds.map((id) => sites[id]) };
}

// The bytes and blocks of every stack, and the list of those that have any.
function heapOf(profile, usages) {
  const [sizes, counts] = [0, 1].map(() => new Float64Array(profile.parents.length));
  for (const usage of usages) {
    for (let row = 0; row < usage.stacks.length; row++) {
      sizes[usage.stacks[row]] += usage.sizes[row];
      counts[usage.stacks[row]] += usage.counts[row];
    }
  }
  const heap = { sizes, counts, stacks: [], size: 0, count: 0 };
  for (let stack = 0; stack < sizes.length; stack++) {
    if (sizes[stack] > 0 || counts[stack] > 0) heap.stacks.push(stack);
    heap.size += sizes[stack];
    heap.count += counts[stack];
  }
  return heap;
}

function liveHeap(profile, view, number) {
  const earlier = view.snapshots.slice(0, number + 1).filter((snapshot) => snapshot.hasTree);
  const since = earlier.findLastIndex((snapshot) => !snapshot.hasBase);
  return heapOf(profile, view.snapshots[number].hasTree ? earlier.slice(since).map((each) => each.changes) : []);
}

// Which places contain the text, and which stacks pass through one of them.
function search(profile, text) {
  const lowered = text.trim().toLowerCase();
  if (!lowered) return null;
  const places = profile.places.map((place) => place.searchText.includes(lowered));
  const stacks = new Uint8Array(profile.parents.length);
  for (let stack = 1; stack < stacks.length; stack++) {
    stacks[stack] = stacks[profile.parents[stack]] || places[profile.frameOf[stack]] || places[profile.siteOf[stack]];
  }
  return { places, stacks };
}
