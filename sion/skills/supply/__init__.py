"""Skills from others: releases on bonds, installing them, and challenging them."""
