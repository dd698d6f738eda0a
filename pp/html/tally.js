// Adds up the selected samples of one side, by node and by function.

/**
 * The event, the buckets from `from` up to `to`, and the threads (null for all).
 * @typedef {{event: number, from: number, to: number, threads: ?Set<number>}} Choice
 */
/** @typedef {{count: number, share: number}} Amount */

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
			for (let row = context.first; row < context.end; row++) {
				counts[rows.node[row] + 1] += rows.count[row];
				weights[rows.node[row] + 1] += rows.weight[row];
			}
		}
		for (let node = 0; node < tree.size; node++) {
			counts[node + 1] += counts[node];
			weights[node + 1] += weights[node];
		}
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
	 * @returns {Amount[]}
	 */
	totalsBy(keyOf) {
		const {tree: {size, func, first, parent, end}, functions} = this.profile;
		const totals = functions.map(nothing);
		const countedUntil = new Int32Array(functions.length);

		for (let node = 1; node < size; node++) {
			if (this.counts[end[node]] === this.counts[node])
				continue;
			let caller = func[first[parent[node] + 1] - 1];
			for (let at = first[node]; at < first[node + 1]; caller = func[at++]) {
				const key = keyOf(func[at], caller);
				if (key >= 0 && node >= countedUntil[key]) {
					countedUntil[key] = end[node];
					this.add(totals[key], node, end[node]);
				}
			}
		}
		return totals;
	}

	/** @returns {Amount[]} by function */
	selves() {
		const {tree: {size, func, first}, functions} = this.profile;
		const selves = functions.map(nothing);

		for (let node = 0; node < size; node++)
			this.add(selves[func[first[node + 1] - 1]], node, node + 1);
		return selves;
	}
}

/** @returns {Amount} */
function nothing() {
	return {count: 0, share: 0};
}
