// The boxes of the flame graph. Children are worked out only when a box is wide enough to show.

class Frame {
	/**
	 * @param {number} func @param {?Frame} parent @param {Amount[]} totals one for each side
	 * @param {(frame: Frame) => Frame[]} expand
	 */
	constructor(func, parent, totals, expand) {
		this.func = func;
		this.parent = parent;
		/** @type {number} */
		this.depth = parent ? parent.depth + 1 : 0;
		this.totals = totals;
		this.expand = expand;
		/** @type {?Frame[]} */
		this.expanded = null;
		this.x = 0;
		this.width = 0;
	}

	/** @returns {Frame[]} */
	get children() {
		return this.expanded ??= this.expand(this);
	}

	/** @returns {number} In a differential, what only one side has must take room too. */
	get size() {
		return this.totals.reduce((sum, total) => sum + total.share, 0);
	}
}

/** @param {Profile} profile @param {Tally[]} tallies @returns {Frame} */
function topDownFrames({tree: {func, end}}, tallies) {
	/** @param {number} node @param {?Frame} parent @returns {Frame} */
	function frameOf(node, parent) {
		const totals = tallies.map(tally => tally.add(nothing(), node, end[node]));
		return new Frame(func[node], parent, totals, frame => {
			const children = [];
			for (let child = node + 1; child < end[node]; child = end[child]) {
				if (tallies.some(({counts}) => counts[end[child]] > counts[child]))
					children.push(frameOf(child, frame));
			}
			return children;
		});
	}
	return frameOf(0, null);
}

/**
 * Each sampled node has a cursor that climbs its stack. A frame owns a run of the cursors; to
 * expand it is to sort them by function and move each one up.
 * @param {Profile} profile @param {Tally[]} tallies @returns {Frame}
 */
function invertedFrames({tree, functions}, tallies) {
	/** @type {number[]} */
	const found = [];
	for (let node = 0; node < tree.size; node++) {
		if (tallies.some(({counts}) => counts[node + 1] > counts[node]))
			found.push(node);
	}
	const origins = Int32Array.from(found);
	const cursors = origins.slice();
	const places = new Int32Array(functions.length);

	/** @param {number} first @param {number} end @returns {{func: number, end: number}[]} */
	function sortByFunction(first, end) {
		const oldOrigins = origins.slice(first, end);
		const oldCursors = cursors.slice(first, end);
		const keys = oldCursors.map(node => tree.func[node]);
		const present = keys.filter(key => places[key]++ === 0).sort();
		let next = first;
		const runs = Array.from(present, func => {
			const start = next;
			next += places[func];
			places[func] = start;
			return {func, end: next};
		});

		for (let i = 0; i < keys.length; i++) {
			const place = places[keys[i]]++;
			origins[place] = oldOrigins[i];
			cursors[place] = tree.parent[oldCursors[i]];
		}
		present.forEach(func => places[func] = 0);
		return runs;
	}

	/**
	 * @param {number} func @param {?Frame} parent @param {number} first @param {number}
	 *         end @returns {Frame}
	 */
	function frameOf(func, parent, first, end) {
		const totals = tallies.map(tally => {
			const total = nothing();
			for (let i = first; i < end; i++)
				tally.add(total, origins[i], origins[i] + 1);
			return total;
		});
		return new Frame(
			func, parent, totals,
			frame => sortByFunction(first, end)
		                         .flatMap((run, i, runs) =>
		                                          run.func ? frameOf(run.func, frame,
		                                                             i ? runs[i - 1].end
		                                                               : first,
		                                                             run.end)
		                                                   : []));
	}
	return frameOf(0, null, 0, origins.length);
}
