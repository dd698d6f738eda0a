// Adds up the selected samples of one side, by node and by function.

/**
 * The event, the buckets from `from` up to `to`, and the threads (null for all).
 * @typedef {{event: number, from: number, to: number, threads: ?Set<number>}} Choice
 */
/** @typedef {{count: number, share: number}} Amount */

/**
 * @param {Float64Array} values @param {Int32Array} nodes both by row
 * @param {{first: number, end: number}} context @param {Float64Array} sums by node plus 1
 */
function scatter(values, nodes, {first, end}, sums) {
	for (let row = first; row < end; row++)
		sums[nodes[row] + 1] += values[row];
}

/** @param {Float64Array} sums */
function accumulate(sums) {
	for (let i = 0, sum = 0; i < sums.length; i++)
		sums[i] = sum += sums[i];
}

/**
 * @param {Profile} profile @param {number} chosen
 * @returns {Int32Array} in order, the nodes that hold that function or are called by it
 */
function nodesAround({tree: {size, func, first, end}}, chosen) {
	const frames = func.subarray(0, first[size]);
	const nodes = [];

	for (let node = 1, at = frames.indexOf(chosen, 1); at >= 0;
	     at = frames.indexOf(chosen, first[node + 1])) {
		while (first[node + 1] <= at)
			node++;
		nodes.push(node);
		if (func[first[node + 1] - 1] !== chosen)
			continue;
		for (let child = node + 1; child < end[node]; child = end[child])
			nodes.push(child);
	}
	return Int32Array.from(nodes).sort();
}

class Tally {
	/** @param {Profile} profile @param {number} side @param {Choice} choice */
	constructor(profile, side, choice) {
		const {tree, rows} = profile;
		// Running sums over the nodes, so that any subtree's is one subtraction.
		const counts = new Float64Array(tree.size + 1);
		const weights = new Float64Array(tree.size + 1);

		for (const context of rows.contexts) {
			if (context.side !== side || context.event !== choice.event ||
			    context.bucket < choice.from || context.bucket >= choice.to ||
			    choice.threads?.has(context.thread) === false)
				continue;
			scatter(rows.count, rows.node, context, counts);
			scatter(rows.weight, rows.node, context, weights);
		}
		accumulate(counts);
		accumulate(weights);
		this.profile = profile;
		this.counts = counts;
		this.weights = weights;
		this.count = counts[tree.size];
		this.weight = weights[tree.size];
	}

	/**
	 * Adds the nodes from `first` up to `end` to `amount`.
	 * @param {Amount} amount @param {number} first @param {number} end @returns {Amount}
	 */
	add(amount, first, end) {
		amount.count += this.counts[end] - this.counts[first];
		amount.share += (this.weights[end] - this.weights[first]) / (this.weight || 1);
		return amount;
	}

	/**
	 * Adds up the stacks by keys that their frames give. A stack counts once for each key.
	 * @param {(func: number, caller: number) => number} keyOf a function, or -1 for none
	 * @param {?Int32Array} nodes in order, those that can have a key; null for all
	 * @returns {Amount[]}
	 */
	totalsBy(keyOf, nodes = null) {
		const {tree: {size, func, first, parent, end}, functions} = this.profile;
		const {counts, weights} = this;
		const sums = new Float64Array(2 * functions.length);
		const countedUntil = new Int32Array(functions.length);

		for (let i = 0, count = nodes ? nodes.length : size - 1; i < count; i++) {
			const node = nodes ? nodes[i] : i + 1;
			let caller = func[first[parent[node] + 1] - 1];
			for (let at = first[node]; at < first[node + 1]; caller = func[at++]) {
				const key = keyOf(func[at], caller);
				if (key >= 0 && node >= countedUntil[key]) {
					countedUntil[key] = end[node];
					sums[2 * key] += counts[end[node]] - counts[node];
					sums[2 * key + 1] += weights[end[node]] - weights[node];
				}
			}
		}
		return this.amountsOf(sums);
	}

	/** @returns {Amount[]} by function */
	selves() {
		const {tree: {size, func, first}, functions} = this.profile;
		const {counts, weights} = this;
		const sums = new Float64Array(2 * functions.length);

		for (let node = 0; node < size; node++) {
			const key = func[first[node + 1] - 1];
			sums[2 * key] += counts[node + 1] - counts[node];
			sums[2 * key + 1] += weights[node + 1] - weights[node];
		}
		return this.amountsOf(sums);
	}

	/** @param {Float64Array} sums a count and a weight for each function @returns {Amount[]} */
	amountsOf(sums) {
		return this.profile.functions.map(
			(_, key) => ({
				count: sums[2 * key],
				share: sums[2 * key + 1] / (this.weight || 1)
			}));
	}
}

/** @returns {Amount} */
function nothing() {
	return {count: 0, share: 0};
}
