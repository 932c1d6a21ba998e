"""Training and testing on mmengine's Runner."""

import gaussianfusion.compat  # noqa: F401
