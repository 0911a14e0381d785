// The validator's tests of dominance, in logarithmic time.
//
// Its own walk up the whole dominator tree, so that a chain of 1,000 `else if`s takes most of a
// minute. validator.rs compiles those under other names, and these take their place.

#include <array>
#include <unordered_map>
#include <vector>

#include "source/val/basic_block.h"

namespace spvtools::val {
namespace {

using Parent = const BasicBlock* (BasicBlock::*)() const;

// `jump` is a farther ancestor, chosen so that any ancestor is a few jumps and steps away.
struct Node {
    size_t depth;
    const Node* parent;
    const Node* jump;
};

// A tree is whole before it is asked about. This is a plain pointer, because MinGW runs the
// destructor of a `thread_local` after it has freed its memory.
using Trees = std::array<std::unordered_map<const BasicBlock*, Node>, 3>;
thread_local Trees* trees = nullptr;

template <Parent parent_of, size_t tree>
const Node* node_of(const BasicBlock* block) {
    if (!trees) trees = new Trees;
    auto& nodes = (*trees)[tree];
    std::vector<const BasicBlock*> missing;
    const Node* above = nullptr;
    while (block) {
        if (auto found = nodes.find(block); found != nodes.end()) {
            above = &found->second;
            break;
        }
        missing.push_back(block);
        const BasicBlock* parent = (block->*parent_of)();
        block = parent == block ? nullptr : parent;
    }
    for (; !missing.empty(); missing.pop_back()) {
        Node& node = nodes[missing.back()];
        if (above) {
            const Node* jump = above->jump;
            bool even = above->depth - jump->depth == jump->depth - jump->jump->depth;
            node = {above->depth + 1, above, even ? jump->jump : above};
        } else {
            node = {0, &node, &node};
        }
        above = &node;
    }
    return above;
}

template <Parent parent_of, size_t tree>
bool is_ancestor(const BasicBlock* upper, const BasicBlock* lower) {
    const Node* wanted = node_of<parent_of, tree>(upper);
    const Node* node = node_of<parent_of, tree>(lower);
    while (node->depth > wanted->depth) {
        node = node->jump->depth >= wanted->depth ? node->jump : node->parent;
    }
    return node == wanted;
}

}  // namespace

// To be called after each module.
extern "C" void scry_forget_dominators() {
    delete trees;
    trees = nullptr;
}

bool BasicBlock::dominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_dominator, 0>(this, &other);
}

bool BasicBlock::structurally_dominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_structural_dominator, 1>(this, &other);
}

bool BasicBlock::structurally_postdominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_structural_post_dominator, 2>(this, &other);
}

}  // namespace spvtools::val
