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
function topDownFrames({tree: {func, first, end}}, tallies) {
	/** @param {number} node @param {number} at @param {?Frame} parent @returns {Frame} */
	function frameOf(node, at, parent) {
		const totals = tallies.map(tally => tally.add(nothing(), node, end[node]));
		return new Frame(func[at], parent, totals, frame => {
			if (at + 1 < first[node + 1])
				return [frameOf(node, at + 1, frame)];

			const children = [];
			for (let child = node + 1; child < end[node]; child = end[child]) {
				if (tallies.some(({counts}) => counts[end[child]] > counts[child]))
					children.push(frameOf(child, first[child], frame));
			}
			return children;
		});
	}
	return frameOf(0, 0, null);
}

/** @typedef {{func: number, first: number, end: number}} Stretch */

/**
 * Each sampled node has a climber that goes up its stack. A frame owns a stretch of the climbers;
 * to expand it is to sort them by function and move each one up.
 * @param {Profile} profile @param {Tally[]} tallies @returns {Frame}
 */
function invertedFrames({tree, functions}, tallies) {
	const origins = new Int32Array(tree.size);
	let count = 0;
	for (let node = 0; node < tree.size; node++) {
		if (tallies.some(({counts}) => counts[node + 1] > counts[node]))
			origins[count++] = node;
	}
	// Where each climber is.
	const nodes = origins.slice(0, count);
	const frames = nodes.map(node => tree.first[node + 1] - 1);
	const places = new Int32Array(functions.length);

	/** @param {number} first @param {number} end @returns {Stretch[]} */
	function climb(first, end) {
		const [oldOrigins, oldNodes, oldFrames] =
			[origins, nodes, frames].map(array => array.slice(first, end));
		/** @type {number[]} */
		const present = [];
		for (const at of oldFrames) {
			if (places[tree.func[at]]++ === 0)
				present.push(tree.func[at]);
		}

		let next = first;
		const stretches = present.map(func => {
			const stretch = {func, first: next, end: next += places[func]};
			places[func] = stretch.first;
			return stretch;
		});
		for (let i = 0; i < oldFrames.length; i++) {
			const place = places[tree.func[oldFrames[i]]]++;
			const leavesNode = oldFrames[i] === tree.first[oldNodes[i]];
			origins[place] = oldOrigins[i];
			nodes[place] = leavesNode ? tree.parent[oldNodes[i]] : oldNodes[i];
			frames[place] =
				(leavesNode ? tree.first[nodes[place] + 1] : oldFrames[i]) - 1;
		}
		present.forEach(func => places[func] = 0);
		return stretches.filter(({func}) => func);
	}

	/** @param {Stretch} stretch @param {?Frame} parent @returns {Frame} */
	function frameOf({func, first, end}, parent) {
		const totals = tallies.map(tally => {
			const total = nothing();
			for (let i = first; i < end; i++)
				tally.add(total, origins[i], origins[i] + 1);
			return total;
		});
		return new Frame(func, parent, totals,
		                 frame => climb(first, end)
		                                  .map(stretch => frameOf(stretch, frame))
		                                  .sort((a, b) => b.size - a.size));
	}
	return frameOf({func: 0, first: 0, end: count}, null);
}
