/* A treap. A hash of each range's start is its priority, which keeps the tree shallow. */
#include "internal.h"

static uint64_t priority(const struct range *range) {
  const uint64_t mixed = range->begin * UINT64_C(0x9e3779b97f4a7c15);
  return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

void range_insert(struct range **link, struct range *range) {
  const uint64_t own = priority(range);
  while (*link && priority(*link) > own)
    link = range->begin < (*link)->begin ? &(*link)->left : &(*link)->right;
  /* The subtree that it displaces is split between its two sides. */
  struct range *at = *link, **below = &range->left, **above = &range->right;
  while (at)
    if (at->begin < range->begin)
      *below = at, below = &at->right, at = at->right;
    else
      *above = at, above = &at->left, at = at->left;
  *below = *above = NULL;
  *link = range;
}

void range_remove(struct range **link, struct range *range) {
  while (*link != range)
    link = range->begin < (*link)->begin ? &(*link)->left : &(*link)->right;
  struct range *below = range->left, *above = range->right;
  while (below && above)
    if (priority(below) > priority(above))
      *link = below, link = &below->right, below = below->right;
    else
      *link = above, link = &above->left, above = above->left;
  *link = below ? below : above;
}

void range_free_all(struct range **root) {
  if (!*root) return;
  range_free_all(&(*root)->left);
  range_free_all(&(*root)->right);
  free(*root);
  *root = NULL;
}
