// Finds the places that a text names, and the stacks that pass through them.

// In quotes, a whole name or location. With a line number, that line of that file. Otherwise any part of either.
function placeMatcher(text) {
  const quoted = /^"(.+)"$/s.exec(text)?.[1];
  if (quoted) {
    return ({ fullName, bareName, name, fullWhere, where }) =>
      [fullName, bareName, name, fullWhere, where, `${fullName} in ${fullWhere}`].includes(quoted);
  }
  const part = text.toLowerCase();
  if (/^[^:]+:\d+$/.test(part)) {
    const ending = part.startsWith("/") ? part : `/${part}`;
    return (place) => `/${place.fullWhere.toLowerCase()}`.endsWith(ending);
  }
  return (place) => {
    place.searchText ??= [place.fullName, place.bareName, place.name, place.fullWhere].join("\n").toLowerCase();
    return place.searchText.includes(part);
  };
}

// `places` and `stacks` say which were found. `unknown` marks the other stacks that may have a match in a pruned part.
function search({ places: all, parents, frameOf, siteOf }, typed) {
  const text = typed.trim();
  if (!text) return null;
  const matches = placeMatcher(text);
  const places = all.map((place) => place.owner !== "pruned" && matches(place));
  // A line of the table such as "imports" is no frame, so only its whole name finds it.
  const sites = all.map((place) => !place.fullWhere && [place.name, `"${place.name}"`].includes(text));
  const [passes, stacks, unknown] = [0, 1, 2].map(() => new Uint8Array(parents.length));
  for (let stack = 1; stack < parents.length; stack++) {
    passes[stack] = passes[parents[stack]] || places[frameOf[stack]];
    stacks[stack] = passes[stack] || sites[siteOf[stack]];
    unknown[stack] = !stacks[stack] && (unknown[parents[stack]] || all[frameOf[stack]].owner === "pruned");
  }
  return { places, passes, stacks, unknown };
}

// What finds this place and no other.
function exactSearch({ fullName, fullWhere }) {
  if (/:\d+$/.test(fullWhere)) return `"${fullWhere}"`;
  return fullWhere ? `"${fullName} in ${fullWhere}"` : `"${fullName}"`;
}
