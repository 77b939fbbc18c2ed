# Laid over the driver's URDF. Add what is mounted on the flange under 'attached', or it is not checked.
# 'tool' is left out, so the link at the arm's end is taken: link_ee on the Humble branch, lbr_link_ee on later ones.
version: 1
