"""Looking after stored data: joining small files, pruning what is old, and erasing."""
