// The validator's tests of dominance, in logarithmic time.
//
// Its own walk up the whole dominator tree, so that a chain of 1,000 `else if`s takes most of a
// minute. validator.rs compiles those under other names, and these take their place.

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

template <Parent parent_of>
const Node* node_of(const BasicBlock* block) {
    // Each module is validated on a new thread, and a tree is whole before it is asked about.
    thread_local std::unordered_map<const BasicBlock*, Node> nodes;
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

template <Parent parent_of>
bool is_ancestor(const BasicBlock* upper, const BasicBlock* lower) {
    const Node* wanted = node_of<parent_of>(upper);
    const Node* node = node_of<parent_of>(lower);
    while (node->depth > wanted->depth) {
        node = node->jump->depth >= wanted->depth ? node->jump : node->parent;
    }
    return node == wanted;
}

}  // namespace

bool BasicBlock::dominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_dominator>(this, &other);
}

bool BasicBlock::structurally_dominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_structural_dominator>(this, &other);
}

bool BasicBlock::structurally_postdominates(const BasicBlock& other) const {
    return is_ancestor<&BasicBlock::immediate_structural_post_dominator>(this, &other);
}

}  // namespace spvtools::val
